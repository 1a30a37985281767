package daemon

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Connect returns a client for the repository that dir is in, or the working
// directory if dir is empty. The client starts the daemon when it needs one.
func Connect(dir string, output, notices io.Writer) (*api.Client, error) {
	place, err := locate(dir)
	if err != nil {
		return nil, err
	}
	umask := syscall.Umask(0o022)
	syscall.Umask(umask)
	return &api.Client{
		Caller: api.Caller{Place: place, Env: os.Environ(), Umask: uint32(umask)},
		Start:  func() error { return start(place) },
		Output: output, Notices: notices,
	}, nil
}

// locate asks git, and failing that the mount table: git can make nothing of a
// sandbox whose daemon is dead, or whose admin dir somebody has deleted.
func locate(dir string) (gitwt.Place, error) {
	place, err := gitwt.Locate(cmp.Or(dir, "."))
	if err == nil {
		return place, nil
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(proc.Cwd(os.Getpid()), dir)
	}
	mounts, _ := fs.MountTable() // git's error stands if there is none
	for _, m := range mounts {
		if _, err := os.Stat(m.Source); err == nil && proc.Within(dir, m.Path) {
			return gitwt.Place{CommonDir: m.Source, Top: m.Path}, nil
		}
	}
	return place, err
}

// HasMounts reports whether a repository has views in the mount table. With no
// daemon listening, they are dead or about to be taken over.
func HasMounts(commonDir string) bool {
	mounts, _ := fs.MountTable()
	return slices.ContainsFunc(mounts, func(m fs.Mounted) bool { return m.Source == commonDir })
}
