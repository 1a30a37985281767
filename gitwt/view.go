package gitwt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ViewDir is a git dir through which git can read the worktree's state and not
// change it. Its name makes it load the sandbox settings.
func (w Worktree) ViewDir() string { return filepath.Join(w.Admin, viewDir) }

const viewDir = "worktrees/" + worktreePrefix + "view"

// RefreshView brings ViewDir up to date.
//
// Permissions would not stop root, so its locks are taken for good, by
// directories. Git then does without the index's where it can, as in status,
// and otherwise fails.
func (w Worktree) RefreshView() error {
	if !w.Registered() {
		return nil
	}
	err := copyState(w.ViewDir(), w.Admin, func(name string) bool {
		top, _, _ := strings.Cut(name, "/")
		return top != "modules" && isOwnState(name) || name == "HEAD" || top == "reftable" && !strings.HasSuffix(name, ".lock")
	})
	if _, missing := os.Lstat(w.ViewDir() + "/commondir"); err != nil || missing == nil {
		return err
	}
	for _, lock := range [...]string{"index.lock", "HEAD.lock", "reftable/tables.list.lock"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(w.ViewDir(), lock, "this view is read-only"), 0o777))
	}
	if linked := os.Symlink("../../modules", w.ViewDir()+"/modules"); !errors.Is(linked, fs.ErrExist) {
		err = errors.Join(err, linked)
	}
	return errors.Join(err, os.WriteFile(w.ViewDir()+"/commondir", []byte("../../../..\n"), 0o666))
}
