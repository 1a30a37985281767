package gitwt

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Git syncs neither refs nor loose objects by default, so after a power cut a
// ref can be empty, or lead to an object that is. Most of its commands then die.

// RefNames lists the refs under some prefixes, without reading their objects.
func (r *Repo) RefNames(patterns ...Ref) ([]string, error) {
	refs, _, err := r.forEachRef(patterns)
	names := make([]string, 0, len(refs))
	for ref := range refs {
		names = append(names, string(ref))
	}
	return names, err
}

// SoundRefs returns those of some refs whose objects git can read.
func (r *Repo) SoundRefs(patterns ...Ref) (Refs, error) {
	refs, _, err := r.forEachRef(patterns)
	if err != nil || len(refs) == 0 {
		return refs, err
	}
	kinds, err := r.kindsOf(slices.Collect(maps.Values(refs)))
	maps.DeleteFunc(refs, func(_ Ref, id OID) bool { return kinds[id] == "" })
	return refs, err
}

// BrokenRefs returns the loose refs at or under prefix that are not among sound.
func (r *Repo) BrokenRefs(prefix Ref, sound Refs) (broken []Ref) {
	r.eachLooseRef(prefix, func(ref Ref) {
		if sound[ref] == "" && !r.resolves(ref) {
			broken = append(broken, ref)
		}
	})
	return broken
}

// Torn reports whether one of git's files was only partly written at a power
// cut: it is empty, has a hole, or starts with a zero, as no ref or index does.
func Torn(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if hole, err := f.Seek(0, unix.SEEK_HOLE); err == nil && hole < info.Size() {
		return true
	}
	var first [1]byte
	_, err = f.ReadAt(first[:], 0)
	return info.Size() == 0 || err == nil && first[0] == 0
}

// EmptyRefs returns the loose refs under prefix whose files hold nothing.
func (r *Repo) EmptyRefs(prefix Ref) (empty []Ref) {
	r.eachLooseRef(prefix, func(ref Ref) {
		if Torn(r.Path(string(ref))) {
			empty = append(empty, ref)
		}
	})
	return empty
}

func (r *Repo) eachLooseRef(prefix Ref, visit func(Ref)) {
	_ = filepath.WalkDir(r.Path(string(prefix)), func(path string, e fs.DirEntry, err error) error { // there may be none
		if ref := Ref(strings.TrimPrefix(path, r.CommonDir+"/")); err == nil && e.Type().IsRegular() && ref.Valid() {
			visit(ref)
		}
		return err
	})
}

// resolves reports false only if git has run, and has found nothing behind ref.
func (r *Repo) resolves(ref Ref) bool {
	return ExitStatus(r.Run("cat-file", "-t", string(ref))) <= 0
}

// ReplaceRef sets a ref that is broken or missing, or with no id deletes it.
func (r *Repo) ReplaceRef(ref Ref, id OID) error {
	if len(r.BrokenRefs(ref, nil)) > 0 {
		if err := os.Remove(r.Path(string(ref))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if id == "" {
		return nil
	}
	return r.UpdateRefs("repair", RefUpdate{Ref: ref, New: id, Force: true})
}

// StaleLocks returns the locks from before the machine was started that are in
// the way of a worktree, or of the refs at or under some prefixes.
func (w Worktree) StaleLocks(refs ...Ref) (stale []string) {
	var uptime unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return nil
	}
	boot := time.Now().Add(-time.Duration(uptime.Nano()))
	places := []string{w.Admin, w.Repo.Path("packed-refs.lock"), w.Repo.Path("reftable", "tables.list.lock")}
	for _, ref := range refs {
		if ref != "" {
			places = append(places, w.Repo.Path(string(ref)), w.Repo.Path(string(ref)+".lock"))
		}
	}
	for _, place := range places {
		_ = filepath.WalkDir(place, func(path string, e fs.DirEntry, err error) error { // most are not there
			if err != nil || !e.Type().IsRegular() || !strings.HasSuffix(path, ".lock") {
				return err
			}
			if info, err := e.Info(); err == nil && info.ModTime().Before(boot) {
				stale = append(stale, path)
			}
			return nil
		})
	}
	return stale
}

// HasCheckout returns an error if a commit's tree, or anything in it, is
// missing. What a partial clone has been promised counts as there.
func (r *Repo) HasCheckout(commit OID) error {
	return r.Run("rev-list", "--quiet", "--objects", "--no-walk", "--missing=allow-promisor", string(commit), "--")
}

// LastTip returns the newest commit in a branch's reflog that git still has, or otherwise.
func (w Worktree) LastTip(branch Ref, otherwise OID) OID {
	reflog, err := os.ReadFile(w.Repo.Path("logs", string(branch)))
	if err != nil {
		reflog, _ = os.ReadFile(filepath.Join(w.Admin, "logs/HEAD")) // deleting a branch deletes its own
	}
	for _, id := range slices.Backward(ReflogEntries(string(reflog))) {
		if w.Repo.HasCheckout(id) == nil {
			return id
		}
	}
	return otherwise
}

// CheckIndex returns an error if git cannot read the worktree's index.
func (w Worktree) CheckIndex() error {
	return w.Git().With("-c", "core.fsmonitor=").Run("ls-files", "--unmerged")
}

// DropBrokenRef deletes a loose ref that a power cut has left empty, which git
// can neither read nor replace.
func (r *Repo) DropBrokenRef(ref Ref) {
	if info, err := os.Lstat(r.Path(string(ref))); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = os.Remove(r.Path(string(ref))) // git says so if it is still in the way
	}
}
