package gitwt

import (
	"fmt"
	"path/filepath"
	"syscall"
)

// A Stamp is equal to an earlier one of the same files only if none has been
// replaced or changed since.
type Stamp string

// StampOf returns the stamp of some files, which need not exist.
func StampOf(names ...string) Stamp { return stampWith(syscall.Lstat, names) }

// StampThrough is StampOf for files of the user's, which may be symlinks to
// where they are edited.
func StampThrough(names ...string) Stamp { return stampWith(syscall.Stat, names) }

func stampWith(stat func(string, *syscall.Stat_t) error, names []string) Stamp {
	var stamp []byte
	for _, name := range names {
		var st syscall.Stat_t
		_ = stat(name, &st) // zeros stand for an absent file
		stamp = fmt.Append(stamp, st.Ino, st.Size, st.Ctim.Nano(), " ")
	}
	return Stamp(stamp)
}

// Stamp covers the index and HEAD of the worktree and its submodules, but not their branches.
func (w Worktree) Stamp() Stamp {
	var names []string
	for _, dir := range append(modulesIn(w.Admin), ".") {
		for _, name := range [...]string{"index", "HEAD", "logs/HEAD", "reftable/tables.list"} {
			names = append(names, filepath.Join(w.Admin, dir, name))
		}
	}
	return StampThrough(w.Repo.Path("info", "exclude")) + StampOf(names...)
}

// ExcludesStamp covers the ignore files that all worktrees share.
func (r *Repo) ExcludesStamp(config Config) Stamp {
	return StampThrough(r.Path("info", "exclude"), excludesFile(config))
}
