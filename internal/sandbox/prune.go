package sandbox

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Prune reclaims temporary sandboxes that are finished with, and purges removed
// ones whose time is up. It says what became of each, and why.
func (m *Manager) Prune(call *api.Call, req api.PruneRequest) ([]api.Outcome, error) {
	outcomes, err := m.sweep(call, req.DryRun)
	if err == nil && !req.DryRun {
		call.Progressf("freeing space")
		err = m.collect()
	}
	return outcomes, err
}

// sweepLater sweeps after the call, once for any number of calls that are waiting.
func (m *Manager) sweepLater() {
	if m.sweepWanted.Swap(true) {
		return
	}
	m.chores.start("sweep", func() error {
		_, err := m.sweep(api.Background(), false)
		return errors.Join(err, m.collect())
	})
}

func (m *Manager) sweep(call *api.Call, dryRun bool) (outcomes []api.Outcome, err error) {
	m.sweeping.Lock()
	defer m.sweeping.Unlock()
	m.sweepWanted.Store(false)
	if len(m.sandboxes()) == 0 && !m.includes.held() {
		return nil, nil
	}
	set, err := m.settings()
	if err != nil {
		return nil, err
	}
	call.Progressf("purging what has expired")
	outcomes, err = m.expire(set, dryRun)
	cwds := sync.OnceValue(proc.Cwds)
	for s := range counting(call, "looking at", m.inPhase(mounted, parked)) {
		outcomes = append(outcomes, s.sweep(set, cwds, dryRun))
	}
	return outcomes, err
}

// sweep reclaims the sandbox if its time has come. It passes over one that is busy.
func (s *sandbox) sweep(set settings, cwds func() map[int]string, dryRun bool) api.Outcome {
	kept := api.Outcome{Name: s.record().Name, Action: api.WasKept}
	if kept.Reason = s.staysBecause(set); kept.Reason != "" {
		return kept
	}
	if !s.op.TryLock() {
		kept.Reason = "another command is using it"
		return kept
	}
	defer s.op.Unlock()
	outcome, err := s.reclaim(set, cwds(), dryRun)
	s.logged(err)
	return outcome
}

// staysBecause returns why a sandbox is not even looked at, or "".
func (s *sandbox) staysBecause(set settings) string {
	switch r := s.record(); {
	case !r.Temporary:
		return "not temporary"
	case r.Hold != nil:
		return "held by " + r.Hold.describe()
	case r.Ended || r.Agent != proc.ID{} || time.Since(s.lastActive()) >= set.period:
		return ""
	}
	return fmt.Sprintf("idle for less than wtfs.cleanupPeriodDays (%g)", set.period.Hours()/24)
}

// reclaim removes a temporary sandbox unless something speaks against it. It needs op.
func (s *sandbox) reclaim(set settings, cwds map[int]string, dryRun bool) (api.Outcome, error) {
	r := s.record()
	outcome := api.Outcome{Name: r.Name, Action: api.WasKept}
	if !r.live() {
		return api.Outcome{Name: r.Name, Action: api.WasRemoved}, nil
	}
	if outcome.Reason = s.inUse(cwds); outcome.Reason != "" {
		return outcome, nil
	}
	if s.worktree().LockedByUser() {
		outcome.Reason = "you have locked it"
		return outcome, nil
	}
	v, err := s.survey(set)
	if err == nil && len(v.work) > 0 {
		outcome.Reason, outcome.Work = "it has "+joinWork(v.work), v.work
		return outcome, nil
	}
	if err == nil && !dryRun {
		err = s.remove(api.Background(), v, false)
	}
	if err != nil {
		if outcome.Reason = err.Error(); api.CodeOf(err) == api.Refused {
			err = nil
		}
		return outcome, err
	}
	outcome.Action, outcome.Reason = api.WasRemoved, "no work, and idle"
	if r.Ended || r.Agent != (proc.ID{}) {
		outcome.Reason = "no work, and its agent has ended"
	}
	return outcome, nil
}

// expire purges what has been removed for long enough.
func (m *Manager) expire(set settings, dryRun bool) (outcomes []api.Outcome, err error) {
	for _, s := range m.inPhase(removed) {
		if r := s.record(); r.Removal != nil && time.Since(r.Removal.Time) >= set.period {
			if !dryRun {
				err = errors.Join(err, s.purge())
			}
			outcomes = append(outcomes, api.Outcome{Name: r.Name, Action: api.WasPurged, Reason: "removed longer ago than wtfs.cleanupPeriodDays"})
		}
	}
	if dryRun {
		return outcomes, err
	}
	err = errors.Join(err, m.includes.expire(set.period))
	names, failed := m.purgeExpendable()
	for _, name := range names {
		outcomes = append(outcomes, api.Outcome{Name: name, Action: api.WasPurged, Reason: "it had no work, and the disk is low"})
	}
	return outcomes, errors.Join(err, failed)
}

// purgesPerCollection spaces out the walks over every manifest in use.
const purgesPerCollection = 32

// collect frees the layers and manifests that purged sandboxes have left.
func (m *Manager) collect() error {
	if err := m.Layers.Collect(); err != nil || m.purged.Load() < purgesPerCollection {
		return err
	}
	if !m.building.TryLock() {
		return nil
	}
	defer m.building.Unlock()
	m.purged.Store(0)
	var roots []manifest.Key
	for _, s := range m.sandboxes() {
		roots = append(roots, s.record().Base.Manifest)
	}
	return m.checkouts.Retain(roots)
}
