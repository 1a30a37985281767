package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// repair mends a live sandbox's registration with git, which the user or a
// power cut may have broken. It needs op.
func (s *sandbox) repair(call *api.Call) error {
	w := s.worktree()
	if index, err := os.Lstat(w.Admin + "/index"); w.Registered() && (err != nil || index.Size() > 0) {
		return w.Lock()
	}
	name := s.record().Name
	if err := s.rebuildAdmin(); err != nil {
		return fmt.Errorf("git has lost sandbox %q, and registering it again failed: %w", name, err)
	}
	call.Noticef("git had lost sandbox %q, which is registered again with its files as they are; "+
		"'git restore .' in it brings back any that were deleted, and 'wtfs rm --force' removes it", name)
	if h := s.record().Hold; h != nil && s.guard.Load() != nil {
		s.closeGuard() // it has the deleted admin dir open
		return s.openGuard(h, resume)
	}
	return nil
}

// rebuildAdmin registers the worktree afresh, on its branch, with nothing staged.
func (s *sandbox) rebuildAdmin() error {
	r, repo, w := s.record(), s.m.Repo, s.worktree()
	set, err := s.m.settings()
	if err != nil {
		return err
	}
	if _, err := s.open(); err != nil {
		return err
	}
	tip, err := repo.Resolve(r.Branch)
	if err != nil {
		return err
	}
	if tip == "" {
		repo.DropBrokenRef(r.Branch)
		if tip, err = r.Base.Commit, s.createRefs(r.Base.Commit); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(s.dir(), 0o700), w.Unregister(s.dir("broken"))); err != nil {
		return err
	}
	checkout := gitwt.Request{Commit: r.Base.Commit, Config: set.git, GitDir: repo.CommonDir, Progress: io.Discard}
	if err := s.registerAtBase(checkout, gitwt.Head{Ref: r.Branch}, "unknown"); err != nil {
		return err
	}
	if tip != r.Base.Commit {
		err = w.Git().With("-c", "core.fsmonitor=").Run("read-tree", "-i", "--reset", string(tip))
	}
	return errors.Join(err, s.update(func(r *record) { r.Status = nil }))
}

// Settle brings every sandbox up to date before a call looks at any: it ends
// holds whose holders have died, publishes what agents have done, and mends
// what was broken from outside. It passes over one that is busy.
func (m *Manager) Settle(call *api.Call) {
	forEach(slices.DeleteFunc(m.inPhase(mounted, parked), (*sandbox).settled), func(s *sandbox) error {
		if s.record().holdsDead() {
			s.op.Lock()
		} else if !s.op.TryLock() {
			return s.publish()
		}
		defer s.op.Unlock()
		if !s.record().live() {
			return nil
		}
		if s.record().holdsDead() {
			_, err := s.release(proc.ID{})
			return err
		}
		return errors.Join(s.repair(call), s.publish())
	})
}

func (s *sandbox) settled() bool {
	if s.record().Hold != nil {
		return false
	}
	_, err := os.Lstat(s.worktree().Admin + "/locked")
	return err == nil
}
