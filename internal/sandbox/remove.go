package sandbox

import (
	"errors"
	"fmt"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Remove removes a sandbox, so that it can be undeleted, or purges it.
func (m *Manager) Remove(call *api.Call, req api.RemoveRequest) (api.Outcome, error) {
	outcome := api.Outcome{Name: req.Name, Action: api.WasRemoved}
	s, err := m.claim(call, req.Name)
	if err == nil {
		outcome.Work, err = s.removeOnRequest(call, req)
		s.op.Unlock()
	} else if errors.Is(err, errNoSandbox) && req.Purge && m.lastRemoved(req.Name) != nil {
		err = nil
	}
	if err != nil {
		return outcome, suggestForce(err)
	}
	m.sweepLater()
	if req.Purge {
		call.Progressf("freeing space")
		outcome.Action = api.WasPurged
		return outcome, m.purgeNamed(req.Name)
	}
	return outcome, nil
}

func (s *sandbox) removeOnRequest(call *api.Call, req api.RemoveRequest) ([]string, error) {
	if s.record().Hold != nil && !req.Force {
		return nil, s.heldError()
	}
	if s.worktree().LockedByUser() && !req.Force {
		return nil, forciblef("you have locked sandbox %q; unlock it with 'git worktree unlock'", req.Name)
	}
	if req.Force && req.Purge { // nothing is kept, so this works on a full disk too
		return nil, s.destroy()
	}
	set, err := s.m.settings()
	if err != nil {
		return nil, err
	}
	v, err := s.survey(set)
	if err != nil {
		return nil, fmt.Errorf("%w; run 'wtfs fsck', or drop the sandbox for good with --force --purge", err)
	}
	if len(v.work) > 0 && !req.Force {
		return nil, forciblef("sandbox %q has %s; commit and 'wtfs merge' it", req.Name, joinWork(v.work))
	}
	return v.work, s.remove(call, v, req.Force)
}

// remove puts a surveyed sandbox aside. Unless force is set it refuses one that
// is in use, or has changed since the survey.
func (s *sandbox) remove(call *api.Call, v survey, force bool) error {
	if err := s.vacate(call, force); err != nil {
		return err
	}
	if s.files.Load().tree.Version() != v.version && !force {
		return errors.Join(api.Refused.Errorf("sandbox %q changed while it was being removed; try again", s.record().Name), s.mount())
	}
	err := s.update(func(r *record) {
		r.Phase, r.Removal = removing, &removal{Time: time.Now(), Head: v.head, Tip: v.tip, HadWork: len(v.work) > 0}
	})
	if err != nil {
		return err
	}
	if err := s.finishRemoval(); err != nil {
		return errors.Join(err, s.abandonRemoval())
	}
	return nil
}

const (
	asideDir   = "removed"
	removedPin = "removed"
)

// finishRemoval can be repeated. The objects are pinned before anything that
// keeps them alive goes.
func (s *sandbox) finishRemoval() error {
	w := s.worktree()
	if err := s.detach(); err != nil {
		return err
	}
	if w.Registered() {
		if err := s.pinForUndelete(); err != nil {
			return err
		}
	}
	if err := w.Unregister(s.dir(asideDir)); err != nil {
		return err
	}
	if err := s.deleteBranch(s.record().Removal.Tip); err != nil {
		return err
	}
	s.files.Store(nil)
	defer s.m.unname(s)
	return s.update(func(r *record) { r.Phase, r.Status, r.Agent = removed, nil, proc.ID{} })
}

// pinForUndelete looks at HEAD and the branch again, since a forced removal may
// have let an agent go on after the survey.
func (s *sandbox) pinForUndelete() error {
	w, now := s.worktree(), *s.record().Removal
	var err error
	if now.Head, err = w.Head(); err != nil {
		return err
	}
	if now.Tip = now.Head.Commit; now.Head.Ref != s.record().Branch {
		if now.Tip, err = s.m.Repo.Resolve(s.record().Branch); err != nil {
			return err
		}
	}
	keepsake, err := w.Keepsake(w.Admin, now.Head.Commit, now.Tip)
	if err != nil {
		return err
	}
	if err := s.m.Repo.UpdateRefs("remove sandbox", gitwt.RefUpdate{Ref: s.pins() + removedPin, New: keepsake, Force: true}); err != nil {
		return err
	}
	if err := s.update(func(r *record) { r.Removal = &now }); err != nil {
		return err
	}
	return s.m.Journal.Sync() // a power cut must not forget what git is about to
}

// abandonRemoval leaves a sandbox parked that could not be removed.
func (s *sandbox) abandonRemoval() error {
	if err := s.reregister(); err != nil {
		return err
	}
	return s.update(func(r *record) { r.Phase, r.Removal = parked, nil })
}

// deleteBranch deletes the sandbox's branch if it is still at tip, is not a
// trunk, and no other worktree has taken it up.
func (s *sandbox) deleteBranch(tip gitwt.OID) error {
	r, repo := s.record(), s.m.Repo
	if tip == "" || r.Branch == "" || s.reserved(r.Branch) || s.worktree().CheckedOutElsewhere(r.Branch) {
		return nil
	}
	err := repo.UpdateRefs("remove sandbox "+r.Name, gitwt.RefUpdate{Ref: r.Branch, Old: tip})
	if err != nil {
		if now, failed := repo.Resolve(r.Branch); failed == nil && now != tip {
			return nil
		}
		return err
	}
	return repo.ForgetBranch(r.Branch)
}
