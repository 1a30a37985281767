package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"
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
		return outcome, err
	}
	m.sweepLater()
	if req.Purge {
		outcome.Action = api.WasPurged
		return outcome, m.purgeNamed(req.Name)
	}
	return outcome, nil
}

func (s *sandbox) removeOnRequest(call *api.Call, req api.RemoveRequest) ([]string, error) {
	if s.record().Hold != nil && !req.Force {
		return nil, fmt.Errorf("%w, or pass --force", s.heldError())
	}
	if s.worktree().LockedByUser() && !req.Force {
		return nil, api.Refused.Errorf("you have locked sandbox %q; unlock it with 'git worktree unlock', or pass --force", req.Name)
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
		return nil, api.Refused.Errorf("sandbox %q has %s; commit and 'wtfs merge' it, or pass --force", req.Name, joinWork(v.work))
	}
	return v.work, s.remove(call, v, req.Force)
}

func joinWork(work []string) string {
	if last := len(work) - 1; last > 0 {
		return strings.Join(work[:last], ", ") + " and " + work[last]
	}
	return strings.Join(work, "")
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
	if now.Head, err = w.Git().Head(); err != nil {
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
	if tip == "" || r.Branch == "" || s.reserved(r.Branch) || repo.CheckedOutElsewhere(r.Branch) {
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

// Unmount parks a sandbox, or removes it if it is temporary and has no work.
func (m *Manager) Unmount(call *api.Call, req api.UnmountRequest) (api.Outcome, error) {
	s, err := m.claim(call, req.Name)
	if err != nil {
		return api.Outcome{}, err
	}
	outcome, err := s.parkOrRemove(call, req.Force, s.record().Temporary)
	if s.op.Unlock(); err == nil {
		_, err = m.sweep(false)
	}
	return outcome, err
}

// Retire serves an agent that has finished with the sandbox at a path. The
// directory is gone afterwards, and nothing is lost.
func (m *Manager) Retire(call *api.Call, req api.RetireRequest) (api.Outcome, error) {
	live := m.inPhase(mounted, parked)
	i := slices.IndexFunc(live, func(s *sandbox) bool { return s.record().Path == req.Path })
	if i < 0 {
		return api.Outcome{Action: api.WasRemoved, Reason: "no sandbox is there"}, nil
	}
	s, err := m.claim(call, live[i].record().Name)
	if err != nil {
		return api.Outcome{}, err
	}
	defer s.op.Unlock()
	if r := s.record(); r.Hold != nil && (r.Parent == 0 || !slices.Equal(r.Hold.Holders, []proc.ID{r.Agent})) {
		return api.Outcome{}, s.heldError()
	}
	if err := s.endHold(); err != nil {
		return api.Outcome{}, err
	}
	if err := s.update(func(r *record) { r.Agent, r.Ended = proc.ID{}, true }); err != nil {
		return api.Outcome{}, err
	}
	defer m.sweepLater()
	return s.parkOrRemove(call, true, s.record().Temporary)
}

func (s *sandbox) parkOrRemove(call *api.Call, force, disposable bool) (api.Outcome, error) {
	outcome := api.Outcome{Name: s.record().Name, Action: api.WasParked}
	if s.record().Hold != nil && !force {
		return outcome, fmt.Errorf("%w, or pass --force", s.heldError())
	}
	set, err := s.m.settings()
	if err != nil {
		return outcome, err
	}
	v, doubtful := s.survey(set)
	if err := s.vacate(call, force); err != nil {
		return outcome, err
	}
	unchanged := doubtful == nil && s.files.Load().tree.Version() == v.version
	if disposable && unchanged && len(v.work) == 0 && !s.worktree().LockedByUser() {
		outcome.Action = api.WasRemoved
		return outcome, s.remove(call, v, force)
	}
	if disposable {
		outcome.Work = v.work
	}
	return outcome, s.update(func(r *record) {
		if r.Phase = parked; unchanged && v.statusKnown {
			r.Status = &v.status
		}
	})
}
