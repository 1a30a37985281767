package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

// Fork copies a sandbox, whole, onto a new branch.
func (m *Manager) Fork(call *api.Call, req api.ForkRequest) (api.Sandbox, error) {
	set, err := m.settings()
	if err != nil {
		return api.Sandbox{}, err
	}
	r := record{Phase: creating, Temporary: req.Temporary}
	if err := errors.Join(m.place(&r, req.As, set), m.checkRoom()); err != nil {
		return api.Sandbox{}, err
	}
	source, err := m.claim(call, req.Name)
	if err != nil {
		return api.Sandbox{}, err
	}
	s, err := source.fork(r)
	if source.op.Unlock(); err != nil {
		return api.Sandbox{}, err
	}
	err = s.finishOrDestroy(func() error {
		if err := s.mountPublic(set); err != nil {
			return err
		}
		return s.enter(mounted)
	})
	if err != nil {
		return api.Sandbox{}, err
	}
	defer s.op.Unlock()
	return s.describe(), nil
}

// fork returns a copy of s that is not yet mounted, with its op locked. r has
// its phase and its place. It needs s's op.
func (s *sandbox) fork(r record) (*sandbox, error) {
	from := s.record()
	r.Trunk, r.Base, r.Merged, r.Landed = from.Trunk, from.Base, from.Merged, from.Landed
	if _, err := s.open(); err != nil {
		return nil, err
	}
	copied, err := s.m.begin(r)
	if err != nil {
		return nil, err
	}
	return copied, copied.finishOrDestroy(func() error { return copied.copyFrom(s) })
}

func (s *sandbox) copyFrom(source *sandbox) error {
	if err := os.MkdirAll(s.dir(), 0o700); err != nil {
		return err
	}
	var head gitwt.Head
	tree := source.files.Load().tree
	err := source.atOneInstant(func() (err error) {
		if head, err = source.worktree().SaveState(s.dir("new")); err != nil {
			return err
		}
		return tree.Fork(s.stack())
	})
	if err != nil {
		return err
	}
	if s.record().Base.Mtimes {
		if err := os.Link(source.dir(mtimesFile), s.dir(mtimesFile)); err != nil {
			return err
		}
	}
	f, err := s.open()
	if err != nil {
		return err
	}
	f.tree.Inherit(tree)
	if err := f.views.ReleaseOrphans(); err != nil {
		return err
	}
	if err := s.registerCopy(source, head); err != nil {
		return err
	}
	return s.repointSubmodules()
}

func (s *sandbox) registerCopy(source *sandbox, head gitwt.Head) (err error) {
	branch, tip := s.record().Branch, head.Commit
	switch {
	case head.Commit == "":
		return fmt.Errorf("sandbox %q is on a branch with no commit; make one first", source.record().Name)
	case branch == "":
		head.Ref = ""
	case head.Ref != "":
		head.Ref = branch
	case source.worktree().Operation() != "": // a rebase or bisection will return to the branch
		if tip, err = s.m.Repo.Resolve(source.record().Branch); err != nil {
			return err
		}
	default:
		head.Ref = branch
	}
	if err := s.createRefs(tip); err != nil {
		return err
	}
	return s.worktree().Register(s.dir("new"), head, func(dir string) error {
		// A merge's fork has no path, and its git runs in place.
		top := cmp.Or(s.record().Path, s.m.Repo.Checkout)
		return errors.Join(s.m.Repo.RelocateIndex(dir, top), gitwt.RenameRebased(dir, source.record().Branch, branch))
	})
}
