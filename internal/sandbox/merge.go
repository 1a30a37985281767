package sandbox

import (
	"errors"
	"fmt"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

// maxRounds is how often a merge starts again because the trunk has moved.
const maxRounds = 10

// A merge is one being carried out. It works in a throwaway fork, so that the
// sandbox stays as it is whatever happens, and can be edited meanwhile.
type merge struct {
	api.MergeRequest
	settings
	call   *api.Call
	source *sandbox
	fork   *sandbox
	branch gitwt.Ref // the trunk
	tip    gitwt.OID // what is being merged
}

// Merge rebases a sandbox's commits onto the trunk, and lands them if the gate passes.
func (m *Manager) Merge(call *api.Call, req api.MergeRequest) (api.Merged, error) {
	// What can be refused is refused before the wait, and checked again after it.
	if _, err := m.prepareMerge(call, req, false); err != nil {
		return api.Merged{}, err
	}
	if err := m.awaitTurn(call); err != nil {
		return api.Merged{}, err
	}
	defer func() { <-m.queue }()
	x, err := m.prepareMerge(call, req, true)
	if err != nil {
		return api.Merged{}, err
	}
	result, err := x.land()
	x.fork.logged(x.fork.destroy())
	x.fork.op.Unlock()
	defer m.sweepLater()
	if err != nil {
		return result, err
	}
	return x.conclude(result)
}

func (m *Manager) awaitTurn(call *api.Call) error {
	select {
	case m.queue <- struct{}{}:
		return nil
	default:
	}
	call.Noticef("waiting for the merges ahead of this one")
	call.Progressf("waiting")
	select {
	case m.queue <- struct{}{}:
		return nil
	case <-call.Done():
		return call.Err()
	}
}

func (m *Manager) prepareMerge(call *api.Call, req api.MergeRequest, fork bool) (x *merge, err error) {
	call.Progressf("looking at sandbox %q", req.Name)
	x = &merge{MergeRequest: req, call: call}
	if x.source, err = m.claim(call, req.Name); err != nil {
		return nil, err
	}
	defer x.source.op.Unlock()
	if x.settings, err = m.settings(); err != nil {
		return nil, err
	}
	if err := x.checkAllowed(); err != nil {
		return nil, err
	}
	if err := x.checkCommitted(); err != nil || !fork {
		return x, err
	}
	if err := m.checkRoom(); err != nil {
		return nil, err
	}
	x.fork, err = x.source.fork(record{Phase: scratch, Name: req.Name})
	return x, err
}

func (x *merge) checkAllowed() error {
	x.branch = x.trunkOf(x.source.record())
	switch {
	case x.NoGate && x.call.Confined != 0:
		return api.Refused.Errorf("--no-gate is closed to an agent under 'wtfs run'; make the gate pass")
	case x.gate == "" && !x.NoGate:
		return api.Refused.Errorf("no gate is set, and only what passes one lands; set it with \"git config wtfs.gate 'make test'\", or pass --no-gate")
	case x.branch == "":
		return api.Refused.Errorf("sandbox %q has no trunk, since the main checkout was on no branch; name one with 'git config wtfs.trunk BRANCH'", x.Name)
	}
	_, err := x.trunkNow()
	return err
}

func (x *merge) trunkNow() (gitwt.OID, error) {
	id, err := x.source.m.Repo.Resolve(x.branch)
	if err == nil && id == "" {
		err = api.Refused.Errorf("the trunk %s does not exist; name another with 'git config wtfs.trunk BRANCH'", x.branch.Branch())
	}
	return id, err
}

func (x *merge) checkCommitted() error {
	s := x.source
	if err := s.publish(); err != nil {
		return err
	}
	head, err := s.worktree().Head()
	if err != nil {
		return err
	}
	if operation := s.worktree().Operation(); operation != "" {
		return api.Refused.Errorf("sandbox %q has a %s in progress; finish it or abort it first", x.Name, operation)
	}
	status, err := s.statusAt(head.Commit, s.withFiles)
	if err == nil && len(status.Changed) > 0 {
		err = api.Refused.Errorf("sandbox %q has %s (%s); commit or discard them first",
			x.Name, text.Count(len(status.Changed), "uncommitted file"), text.List(status.Changed, 5))
	}
	x.tip = head.Commit
	return err
}

func (x *merge) land() (result api.Merged, err error) {
	result = api.Merged{Outcome: api.Outcome{Name: x.Name, Action: api.WasKept}, Trunk: x.branch.Branch()}
	err = x.inFork(func() error {
		for range maxRounds {
			if err := x.round(&result); !errors.Is(err, gitwt.ErrMoved) {
				return err
			}
			x.call.Noticef("%s has moved; starting again from where it is now", result.Trunk)
		}
		return fmt.Errorf("%s moved during each of %d tries; merge again when it is quieter", result.Trunk, maxRounds)
	})
	return result, err
}

func (x *merge) round(result *api.Merged) error {
	repo := x.source.m.Repo
	trunk, err := x.trunkNow()
	if err != nil {
		return err
	}
	x.call.Progressf("rebasing onto %s", result.Trunk)
	candidate, err := x.candidate(trunk)
	if err != nil {
		return err
	}
	if result.Commit = string(candidate); candidate == trunk {
		return nil
	}
	if err := x.runGate(candidate); err != nil {
		return err
	}
	x.call.Progressf("landing on %s", result.Trunk)
	if result.Commits, err = repo.CountCommits(string(candidate), "^"+string(trunk)); err != nil {
		return err
	}
	err = repo.FastForward(x.branch, trunk, candidate, "merge "+x.Name)
	if refusal := new(gitwt.CheckoutError); errors.As(err, &refusal) {
		return api.Refused.Errorf("%s cannot follow the merge, so nothing has landed; commit, stash or move what is in the way there, and merge again:\n%s",
			refusal.Top, refusal.Said)
	}
	return err
}

func (x *merge) runGate(candidate gitwt.OID) error {
	if x.NoGate {
		return x.call.Err()
	}
	x.call.Noticef("running the gate on %s: %s", candidate.Short(), x.gate)
	x.call.Progressf("waiting for the gate")
	if err := x.fork.runTask(x.call, task{args: []string{"/bin/sh", "-c", x.gate}, inPlace: true}); err != nil {
		return fmt.Errorf("the gate failed (%w), so nothing has landed; mend sandbox %q and merge again", err, x.Name)
	}
	return x.call.Err()
}

// conclude removes the sandbox, unless it is wanted, in use, or has new work.
func (x *merge) conclude(result api.Merged) (api.Merged, error) {
	s := x.source
	s.op.Lock()
	defer s.op.Unlock()
	if !s.record().live() {
		result.Action = api.WasRemoved
		return result, nil
	}
	if err := s.update(func(r *record) { r.Merged, r.Landed = x.tip, gitwt.OID(result.Commit) }); err != nil {
		return result, err
	}
	if h := s.record().Hold; h != nil {
		result.Reason = "held by " + h.describe()
		return result, nil
	}
	v, err := s.survey(x.settings)
	switch {
	case err != nil:
	case len(v.work) > 0:
		result.Reason, result.Work = "it has "+joinWork(v.work), v.work
	case x.Keep:
		err = s.follow(v, gitwt.OID(result.Commit))
	case s.worktree().LockedByUser():
		result.Reason = "you have locked it"
	default:
		if err = s.remove(x.call, v, false); err == nil {
			result.Action = api.WasRemoved
		}
	}
	if err != nil { // the merge itself is done
		result.Reason = err.Error()
	}
	return result, nil
}

// follow moves a kept sandbox without work to what its commits have become.
func (s *sandbox) follow(v survey, landed gitwt.OID) error {
	if r := s.record(); r.Phase == mounted && v.head.Ref == r.Branch && v.head.Commit != landed {
		return s.worktree().In(r.Path).Run("reset", "--quiet", "--keep", string(landed))
	}
	return nil
}
