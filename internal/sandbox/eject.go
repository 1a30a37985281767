package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/guard"
	"github.com/wtfs-dev/wtfs/internal/plain"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/internal/text"
)

// Eject turns every sandbox into a plain worktree, and takes wtfs's settings and
// refs out of the repository. The state directory is the caller's to delete,
// once the daemon has ended. After a failure or a kill it can be repeated.
func (m *Manager) Eject(call *api.Call, _ api.None) (outcomes []api.Outcome, err error) {
	select {
	case m.queue <- struct{}{}:
		defer func() { <-m.queue }()
	default:
		return nil, api.Refused.Errorf("a merge is running; try again when it has ended")
	}
	m.sweeping.Lock()
	defer m.sweeping.Unlock()
	if err := m.CheckSettled(); err != nil {
		return nil, err
	}
	// Nothing changes unless all can go.
	var obstacles []error
	for s := range counting(call, "looking at", m.sandboxes()) {
		obstacles = append(obstacles, s.checkEjectable(call))
	}
	if err := errors.Join(obstacles...); err != nil {
		return nil, err
	}
	for s := range counting(call, "ejecting", m.sandboxes()) {
		outcome, err := s.eject(call)
		if err != nil {
			return nil, fmt.Errorf("eject sandbox %q: %w; nothing is lost, and 'wtfs eject' goes on from here", s.record().Name, err)
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, m.leaveRepository()
}

// checkEjectable refuses a sandbox that is in use, or has what a plain worktree cannot keep.
func (s *sandbox) checkEjectable(call *api.Call) error {
	r := s.record()
	switch {
	case r.Phase == purging || r.expendable():
		return nil
	case r.Phase == removed:
		return api.Refused.Errorf("the removed sandbox %q has work or checkpoints; bring it back with 'wtfs undelete', "+
			"and then keep it, or drop it with 'wtfs rm --force --purge'", r.Name)
	case !r.live():
		return api.Refused.Errorf("another command is using sandbox %q; try again when it has ended", r.Name)
	case len(r.Checkpoints) > 0:
		return api.Refused.Errorf("sandbox %q has %s, which a plain worktree cannot keep; "+
			"see them with 'wtfs checkpoint --list', and drop each with --delete", r.Name, text.Count(len(r.Checkpoints), "checkpoint"))
	case r.Agent.Alive():
		return api.Refused.Errorf("sandbox %q is in use: its agent, %s, is running; end that", r.Name, proc.Describe(r.Agent.PID))
	}
	if err := s.checkUnused(call); err != nil {
		return err
	}
	left, err := s.leftovers()
	for _, id := range left.Tips {
		if _, err := s.m.Repo.CountCommits(string(id), "--not", "--branches"); err != nil {
			return api.Refused.Errorf("sandbox %q has the commit %s from a shallow fetch, and the repository lacks its history; "+
				"fetch that in the main checkout, without --depth", r.Name, id.Short())
		}
	}
	return err
}

func (s *sandbox) leftovers() (guard.Leftovers, error) {
	return guard.ReadLeftovers(guard.Config{Worktree: s.worktree(), Home: s.dir("guard")})
}

func (s *sandbox) eject(call *api.Call) (api.Outcome, error) {
	s.op.Lock()
	defer s.op.Unlock()
	r := s.record()
	if err := s.checkEjectable(call); err != nil {
		return api.Outcome{}, err
	}
	if !r.live() {
		return api.Outcome{Name: r.Name, Action: api.WasPurged, Reason: "it had been removed, and had no work"}, s.destroy()
	}
	w := plain.For(s.worktree(), fingerprint(fmt.Sprint(r.ID, r.Created.UnixNano())))
	// This process must not open a file in a mount of its own: Go would poll it
	// without yielding its thread, and a collection would then stop the server.
	inPlace := func() bool { return s.view(fs.Public) == nil && w.InPlace() }
	if !inPlace() {
		if err := s.copyOut(call, w); err != nil {
			if !inPlace() && r.Phase == mounted {
				err = errors.Join(err, s.mount())
			}
			return api.Outcome{}, err
		}
	}
	left, err := s.leftovers()
	if err != nil {
		return api.Outcome{}, err
	}
	if err := errors.Join(w.Settle(), s.shareStash(call, left), s.branchKeptCommits(call, left), plain.Sync(s.m.Repo.CommonDir)); err != nil {
		return api.Outcome{}, err
	}
	// The branch is the plain worktree's from now on, even if a kill follows.
	if err := s.update(func(r *record) { r.Phase, r.Branch = purging, "" }); err != nil {
		return api.Outcome{}, err
	}
	outcome := api.Outcome{Name: r.Name, Action: api.WasEjected, Reason: "it is a plain worktree at " + r.Path}
	return outcome, errors.Join(s.destroy(), s.m.Layers.Collect())
}

// copyOut leaves the record as it is, so the next daemon mounts a sandbox whose copy was cut short.
func (s *sandbox) copyOut(call *api.Call, w plain.Worktree) error {
	if err := s.repair(call); err != nil {
		return err
	}
	if err := s.vacate(call, false); err != nil {
		return err
	}
	return s.withFiles(func(top string) error { return w.Make(call, top, s.dir("ejecting")) })
}

// pinned returns the commits that the sandbox's pins of one kind keep.
func (s *sandbox) pinned(kind gitwt.Ref) ([]gitwt.OID, error) {
	refs, _, err := s.m.Repo.Refs(s.pins() + kind)
	return slices.Sorted(maps.Values(refs)), err
}

// shareStash moves a confined agent's stash onto the repository's, in its order.
func (s *sandbox) shareStash(call *api.Call, left guard.Leftovers) error {
	entries, err := s.pinned(guard.StashPins)
	if err != nil || len(entries) == 0 {
		return err
	}
	slices.SortStableFunc(entries, func(a, b gitwt.OID) int { return slices.Index(left.Stash, a) - slices.Index(left.Stash, b) })
	call.Noticef("sandbox %q had a stash of its own; it is now on top of 'git stash list'", s.record().Name)
	return plain.Stash(s.m.Repo, entries)
}

// branchKeptCommits gives a branch to each commit of an agent's that could not be published.
func (s *sandbox) branchKeptCommits(call *api.Call, left guard.Leftovers) error {
	commits, err := s.pinned(guard.KeptPins)
	if err != nil {
		return err
	}
	for _, id := range append(commits, left.Tips...) {
		if n, err := s.m.Repo.CountCommits(string(id), "--not", "--branches"); err == nil && n == 0 {
			continue
		}
		branch := s.record().Branch + gitwt.Ref("-kept-"+id.Short())
		if err := s.m.Repo.UpdateRefs("eject", gitwt.RefUpdate{Ref: branch, New: id}); err != nil {
			return err
		}
		call.Noticef("sandbox %q had commits that were on no branch of the repository's; they are now on %s", s.record().Name, branch.Branch())
	}
	return nil
}

// leaveRepository drops wtfs's refs and settings, unless a sandbox has been made meanwhile.
func (m *Manager) leaveRepository() error {
	m.building.Lock()
	defer m.building.Unlock()
	if len(m.sandboxes()) > 0 {
		return api.Refused.Errorf("a sandbox was made meanwhile; run 'wtfs eject' again")
	}
	refs, _, err := m.Repo.Refs(gitwt.OwnRefs)
	if err != nil {
		return err
	}
	var deletions []gitwt.RefUpdate
	for ref := range refs {
		deletions = append(deletions, gitwt.RefUpdate{Ref: ref, Force: true})
	}
	config, err := m.Repo.Config()
	if err != nil {
		return err
	}
	if err := errors.Join(m.Repo.UpdateRefs("eject", deletions...), m.checkouts.Retain(nil), m.Repo.DropSandboxSettings(config)); err != nil {
		return err
	}
	return m.Repo.RemoveLeftovers()
}
