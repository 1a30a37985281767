package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/confine"
	"github.com/wtfs-dev/wtfs/internal/guard"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Hold holds a sandbox for the calling process, until it releases it or dies.
func (m *Manager) Hold(call *api.Call, req api.HoldRequest) (api.Held, error) {
	holder, err := proc.Identify(call.PID)
	if err != nil {
		return api.Held{}, err
	}
	if req.InPlace && m.Repo.Checkout == "" {
		return api.Held{}, errors.New("--in-place needs a main checkout, and this repository has none; leave the flag out")
	}
	settings := sync.OnceValues(m.settings) // each reading starts a git
	s, err := m.claimOrCreate(call, api.NewRequest{Name: req.Name, Temporary: true}, settings)
	if err != nil {
		return api.Held{}, err
	}
	defer s.op.Unlock()
	r := s.record()
	switch h := r.Hold; {
	case h == nil && call.Confined != 0:
		err = api.Refused.Errorf("an agent under 'wtfs run' cannot start another; ask its user to")
	case h == nil:
		err = s.holdForRun(holder, req.InPlace, settings)
	case slices.Contains(h.Holders, holder): // asked again after a change of server
	case h.Kind == fs.Container:
		err = s.heldError()
	case !req.Join:
		err = api.Refused.Errorf("sandbox %q is held by %s; wait for it, or work beside it with --join", r.Name, h.describe())
	case call.Confined != 0:
		return api.Held{Plan: confine.Plan{Unconfined: true, Dir: r.Path, Env: r.environment()}, Nested: true}, nil
	default:
		err = s.setHolders(append(slices.Clip(h.Holders), holder))
	}
	if err != nil {
		return api.Held{}, err
	}
	s.watchHolder(holder)
	return api.Held{Plan: s.plan(req.InPlace)}, nil
}

func (s *sandbox) holdForRun(holder proc.ID, inPlace bool, read readSettings) error {
	set, err := read()
	if err != nil {
		return err
	}
	if inPlace && !set.confine {
		return errors.New("--in-place needs a mount namespace, and wtfs.confine is false; unset it, or leave the flag out")
	}
	return s.beginHold(hold{Kind: fs.Owner, Holders: []proc.ID{holder}, Unconfined: !set.confine}, set.allowOther)
}

func (s *sandbox) setHolders(holders []proc.ID) error {
	return s.update(func(r *record) {
		h := *r.Hold
		h.Holders, r.Hold = holders, &h
	})
}

func (h *hold) describe() string {
	switch {
	case h.Kind == fs.Container:
		return "a container"
	case len(h.Holders) == 0:
		return "its setup"
	}
	return fmt.Sprintf("'wtfs run' (process %d)", h.Holders[0].PID)
}

func (s *sandbox) heldError() error {
	r := s.record()
	if r.Hold.Kind == fs.Container {
		return forciblef("sandbox %q is held by a container; take it back with 'wtfs container --release'", r.Name)
	}
	return forciblef("sandbox %q is held by %s; wait for that to end, or end it", r.Name, r.Hold.describe())
}

func (s *sandbox) watchHolder(holder proc.ID) {
	go func() {
		holder.Wait(context.Background())
		s.m.chores.start("release", func() error {
			s.op.Lock()
			defer s.op.Unlock()
			if !s.record().holdsDead() {
				return nil
			}
			_, err := s.release(holder)
			return err
		})
	}()
}

// beginHold hands the sandbox from its public view to another.
func (s *sandbox) beginHold(h hold, allowOther bool) error {
	gitDir := s.inRuntime("git")
	if h.Unconfined {
		gitDir = s.worktree().Admin
	}
	// File locks do not cross views, and a mapping would go on changing pages.
	// The first look spares the public view's writers a moment of refusals.
	if err := s.checkNoWriters(); err != nil {
		return err
	}
	if _, err := s.mountView(h.Kind, gitDir, allowOther); err != nil {
		return err
	}
	views := s.files.Load().views
	views.SetWriter(fs.ReadOnly)
	err := s.checkNoWriters()
	if err == nil {
		err = s.openGuard(&h, (*guard.Guard).Enter)
	}
	if err == nil {
		err = s.update(func(r *record) { r.Hold, r.Ended, r.Active = &h, false, time.Now() })
	}
	if err != nil {
		s.closeGuard()
		views.SetWriter(fs.Public)
		return err
	}
	s.applyHold()
	s.logged(s.repointSubmodules())
	return nil
}

// applyHold makes the views do what the record says.
func (s *sandbox) applyHold() {
	f, writer := s.files.Load(), fs.Public
	if f == nil {
		return
	}
	if h := s.record().Hold; h != nil {
		writer = h.Kind
	}
	if v := f.views.View(fs.Public); v != nil {
		v.SetGitDir(s.publicGitDir())
	}
	f.views.SetWriter(writer)
}

// endHold hands the sandbox back to its public view. If the agent's git state
// cannot be published, the hold stays, and with it that state.
func (s *sandbox) endHold() error {
	h := s.record().Hold
	if h == nil {
		return nil
	}
	if s.guard.Load() == nil {
		if err := s.openGuard(h, resume); err != nil {
			return err
		}
	}
	if g := s.guard.Load(); g != nil {
		err := g.Leave()
		if s.closeGuard(); err != nil {
			return fmt.Errorf("publish the work in sandbox %q: %w", s.record().Name, err)
		}
	}
	if err := s.update(func(r *record) { r.Hold, r.Ended, r.Active = nil, len(h.Holders) > 0, time.Now() }); err != nil {
		return err
	}
	s.applyHold()
	s.logged(s.repointSubmodules())
	s.m.chores.start("forget namespaces", s.m.forgetNamespaces)
	return nil
}

// Release ends the calling process's hold.
func (m *Manager) Release(call *api.Call, req api.Named) (api.Outcome, error) {
	holder, err := proc.Identify(call.PID)
	if err != nil {
		return api.Outcome{}, err
	}
	s, err := m.claim(call, req.Name)
	if errors.Is(err, errNoSandbox) {
		return api.Outcome{Name: req.Name, Action: api.WasRemoved}, nil
	}
	if err != nil {
		return api.Outcome{}, err
	}
	defer s.op.Unlock()
	return s.release(holder)
}

// release takes a holder, and any dead ones, off the hold. After the last, a
// temporary sandbox without work goes.
func (s *sandbox) release(holder proc.ID) (api.Outcome, error) {
	r := s.record()
	kept := api.Outcome{Name: r.Name, Action: api.WasKept}
	if r.Hold != nil && len(r.Hold.Holders) == 0 {
		return kept, nil
	}
	if r.Hold != nil {
		if left := without(r.Hold.Holders, func(id proc.ID) bool { return id == holder || !id.Alive() }); len(left) > 0 {
			return kept, errors.Join(s.setHolders(left), s.publish())
		}
	}
	if err := s.endHold(); err != nil || !r.Temporary {
		return kept, err
	}
	set, err := s.m.settings()
	if err != nil {
		return kept, err
	}
	return s.reclaim(set, proc.Cwds(), false)
}
