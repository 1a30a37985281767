package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/include"
	"github.com/wtfs-dev/wtfs/overlay"
)

// bringUncommitted copies the caller's uncommitted state into a new, mounted sandbox.
func (s *sandbox) bringUncommitted(call *api.Call) error {
	if s.m.usersCheckout(call) == "" {
		return api.Usage.Errorf("--dirty copies the checkout that you are in; go to one that is not a sandbox, or pass -C DIR")
	}
	// The sandbox would have the operation's files, and commit them without its parents or its remaining steps.
	if operation := (gitwt.Worktree{Repo: s.m.Repo, Admin: call.GitDir}).Operation(); operation != "" && operation != "bisect" {
		return api.Refused.Errorf("%s has a %s in progress, which --dirty cannot bring; finish it or abort it first", call.Top, operation)
	}
	u, err := gitwt.ReadUncommitted(call.Top)
	if err != nil {
		return err
	}
	if u.Head != s.record().Base.Commit {
		return fmt.Errorf("the uncommitted changes in %s are to another commit than the sandbox's; run this again, without --from", call.Top)
	}
	return s.applyUncommitted(call, "", u)
}

// applyUncommitted makes changes to the repository at dir, a path from the top.
func (s *sandbox) applyUncommitted(call *api.Call, dir string, u *gitwt.Uncommitted) error {
	f := s.files.Load()
	// Another checkout's times say nothing of the output that was included.
	m := include.Mirror{Tree: f.tree, Top: call.Top, KeepTimes: call.Top == s.m.includes.top(call)}
	err := m.Copy(dir, u.Paths)
	f.views.Invalidate(&m.Op)
	if err = errors.Join(err, f.views.ReleaseOrphans()); err != nil {
		return err
	}
	for _, path := range u.Submodules {
		if err := s.bringSubmodule(call, filepath.Join(dir, path)); err != nil {
			return err
		}
	}
	return u.Stage(filepath.Join(s.record().Path, dir))
}

func (s *sandbox) bringSubmodule(call *api.Call, dir string) error {
	if _, err := os.Lstat(filepath.Join(call.Top, dir, ".git")); errors.Is(err, os.ErrNotExist) {
		return nil // only its entry in the index has changed
	}
	if a, err := s.files.Load().tree.Resolve(overlay.Root, dir+"/.git"); err != nil || !a.GitFile {
		return api.Refused.Errorf("--dirty cannot bring the submodule %q, which a sandbox of HEAD does not have; commit its addition first", dir)
	}
	u, err := gitwt.ReadUncommitted(filepath.Join(call.Top, dir))
	if err == nil {
		err = u.CheckOutHead(filepath.Join(s.record().Path, dir))
	}
	if err != nil {
		return fmt.Errorf("bring the submodule %q: %w", dir, err)
	}
	return s.applyUncommitted(call, dir, u)
}
