package sandbox

import (
	"slices"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Mount attaches a parked sandbox.
func (m *Manager) Mount(call *api.Call, req api.Named) (api.Sandbox, error) {
	s, err := m.claim(call, req.Name)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer s.op.Unlock()
	err = s.mount()
	return s.describe(), err
}

// Unmount parks a sandbox, or removes it if it is temporary and has no work.
func (m *Manager) Unmount(call *api.Call, req api.UnmountRequest) (api.Outcome, error) {
	s, err := m.claim(call, req.Name)
	if err != nil {
		return api.Outcome{}, err
	}
	outcome, err := s.parkOrRemove(call, req.Force)
	s.op.Unlock()
	if err != nil {
		return outcome, suggestForce(err)
	}
	_, err = m.sweep(call, false)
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
	return s.parkOrRemove(call, true)
}

// parkOrRemove removes a temporary sandbox without work, and parks any other.
func (s *sandbox) parkOrRemove(call *api.Call, force bool) (api.Outcome, error) {
	outcome := api.Outcome{Name: s.record().Name, Action: api.WasParked}
	if s.record().Hold != nil && !force {
		return outcome, s.heldError()
	}
	set, err := s.m.settings()
	if err != nil {
		return outcome, err
	}
	v, doubtful := s.survey(set)
	if err := s.vacate(call, force); err != nil {
		return outcome, err
	}
	temporary := s.record().Temporary
	unchanged := doubtful == nil && s.files.Load().tree.Version() == v.version
	if temporary && unchanged && len(v.work) == 0 && !s.worktree().LockedByUser() {
		outcome.Action = api.WasRemoved
		return outcome, s.remove(call, v, force)
	}
	if temporary {
		outcome.Work = v.work
	}
	return outcome, s.update(func(r *record) {
		if r.Phase = parked; unchanged && v.statusKnown {
			r.Status = &v.status
		}
	})
}
