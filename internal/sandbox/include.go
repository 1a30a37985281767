package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/include"
	"github.com/wtfs-dev/wtfs/internal/text"
)

// includes gives new sandboxes the files that .worktreeinclude names.
type includes struct {
	m         *Manager
	snapshots *include.Snapshots
}

func newIncludes(m *Manager) *includes {
	return &includes{m, &include.Snapshots{Config: include.Config{
		Repo: m.Repo, Journal: m.Journal, Layers: m.Layers, Dir: m.Repo.Path(api.StateDir, "include"),
		Dropped: func() { m.chores.start("free included files", m.Layers.Collect) },
	}}}
}

func (*includes) close() {}

// top returns the checkout that included files come from: the main one, or in a
// repository without one the caller's. It is empty if there is neither.
func (in *includes) top(call *api.Call) string {
	return cmp.Or(in.m.Repo.Checkout, in.m.usersCheckout(call))
}

// usersCheckout returns the checkout that the caller is in, unless its files and
// settings may be an agent's.
func (m *Manager) usersCheckout(call *api.Call) string {
	if _, inside := m.Repo.SandboxID(call.GitDir); inside || call.Confined != 0 {
		return ""
	}
	return call.Top
}

// seed creates a new sandbox's stack. Its files are not open yet.
func (in *includes) seed(call *api.Call, s *sandbox, set settings) error {
	return in.seedFor(call, s, set, api.NewRequest{})
}

// seedFor creates a new sandbox's stack. Its files are not open yet.
func (in *includes) seedFor(call *api.Call, s *sandbox, set settings, req api.NewRequest) error {
	top := in.top(call)
	if !include.Wanted(top) {
		if top != "" {
			s.logged(in.snapshots.Expire(0))
		}
		return in.m.Layers.Create(s.stack())
	}
	base, err := s.base()
	if err != nil {
		return err
	}
	seed, err := in.snapshots.Seed(call, s.stack(), include.Request{
		Top: top, Sandboxes: rootOf(s.record()), Config: set.git, Base: base, Dirty: req.Dirty && call.Top == top,
	})
	if seed == nil || err != nil {
		return err
	}
	for _, notice := range seed.Notices {
		call.Noticef("%s", notice)
	}
	if err := s.saveMtimes(seed.Mtimes); err != nil {
		return err
	}
	return s.update(func(r *record) { r.Base.Mtimes, r.Base.Shared = true, seed.Shared })
}

// expire frees the snapshot if the main checkout no longer asks for one, or no
// sandbox has been made for a period.
func (in *includes) expire(period time.Duration) error {
	if top := in.m.Repo.Checkout; top != "" && !include.Wanted(top) {
		period = 0
	}
	return in.snapshots.Expire(period)
}

// bringUncommitted copies the caller's uncommitted state into a new, mounted sandbox.
func (s *sandbox) bringUncommitted(call *api.Call) error {
	u, err := s.readUncommitted(call)
	if err != nil {
		return err
	}
	if len(u.Submodules) > 0 {
		return api.Refused.Errorf("--dirty cannot bring changes to a submodule (%s); commit them first", text.List(u.Submodules, 5))
	}
	f := s.files.Load()
	// Another checkout's times say nothing of the output that was included.
	m := include.Mirror{Tree: f.tree, Top: call.Top, KeepTimes: call.Top == s.m.includes.top(call)}
	err = m.Copy(u.Paths)
	f.views.Invalidate(&m.Op)
	if err = errors.Join(err, f.views.ReleaseOrphans()); err != nil {
		return err
	}
	return s.worktree().Stage(u)
}

func (s *sandbox) readUncommitted(call *api.Call) (*gitwt.Uncommitted, error) {
	if s.m.usersCheckout(call) == "" {
		return nil, api.Usage.Errorf("--dirty copies the checkout that you are in; go to one that is not a sandbox, or pass -C DIR")
	}
	// The sandbox would have the operation's files, and commit them without its parents or its remaining steps.
	if operation := (gitwt.Worktree{Repo: s.m.Repo, Admin: call.GitDir}).Operation(); operation != "" && operation != "bisect" {
		return nil, api.Refused.Errorf("%s has a %s in progress, which --dirty cannot bring; finish it or abort it first", call.Top, operation)
	}
	u, err := gitwt.ReadUncommitted(call.Top)
	if err == nil && u.Head != s.record().Base.Commit {
		err = fmt.Errorf("the uncommitted changes in %s are to another commit than the sandbox's; run this again, without --from", call.Top)
	}
	return u, err
}
