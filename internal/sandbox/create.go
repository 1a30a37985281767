package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/overlay"
)

// setBack dates base files before their index. Git distrusts a file from the
// same second, and would read them all at the first 'git add'.
const setBack = 2 * time.Second

// New makes a sandbox.
func (m *Manager) New(call *api.Call, req api.NewRequest) (api.Sandbox, error) {
	create := m.create
	if req.ForAgent {
		create = m.createForAgent
	}
	s, err := create(call, req, m.settings)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer s.op.Unlock()
	return s.describe(), nil
}

func (m *Manager) createForAgent(call *api.Call, req api.NewRequest, read readSettings) (*sandbox, error) {
	agent, _ := proc.Agent(call.PID) // run from a shell alone, it is nobody's
	s, err := m.claimOrCreate(call, req, read)
	if err != nil {
		return nil, err
	}
	if err := s.update(func(r *record) { r.Agent, r.Ended = agent, false }); err != nil {
		s.op.Unlock()
		return nil, err
	}
	return s, nil
}

// maxRaces bounds the tries for a name. One can also be taken by a sandbox that
// cannot be claimed, because recovery has failed to finish its removal.
const maxRaces = 10

// claimOrCreate returns a mounted sandbox with its op locked.
func (m *Manager) claimOrCreate(call *api.Call, req api.NewRequest, read readSettings) (*sandbox, error) {
	for range maxRaces {
		s, err := m.claim(call, req.Name)
		if errors.Is(err, errNoSandbox) {
			if s, err = m.create(call, req, read); errors.As(err, new(nameTakenError)) {
				continue // somebody else got there first
			}
		}
		if err != nil {
			return nil, err
		}
		if err := s.mount(); err != nil {
			s.op.Unlock()
			return nil, err
		}
		return s, nil
	}
	return nil, fmt.Errorf("sandbox %q is partly removed; 'wtfs daemon restart' tries to finish that, and logs what is in the way", req.Name)
}

// create returns the new sandbox with its op locked. If it fails, it leaves nothing.
func (m *Manager) create(call *api.Call, req api.NewRequest, read readSettings) (*sandbox, error) {
	if err := errors.Join(CheckName(req.Name), m.checkRoom()); err != nil {
		return nil, err
	}
	o, err := m.originOf(call, req, read)
	if err != nil {
		return nil, err
	}
	r := record{Phase: creating, Trunk: o.trunk, Temporary: req.Temporary}
	if err := m.place(&r, req.Name, o.settings); err != nil {
		return nil, err
	}
	call.Progressf("reading the tree of %s", o.checkout.Commit.Short())
	s, err := m.beginFromCommit(r, o.checkout, m.umaskFor(call, o))
	if err != nil {
		return nil, err
	}
	return s, s.finishOrDestroy(func() error { return s.build(call, req, o) })
}

func (m *Manager) checkRoom() error {
	if err := m.Journal.Room(1 << 20); err != nil {
		return fmt.Errorf("%w; free some, for example with 'wtfs rm --purge'", err)
	}
	return nil
}

func (m *Manager) beginFromCommit(r record, checkout gitwt.Request, umask uint32) (*sandbox, error) {
	m.building.RLock()
	defer m.building.RUnlock()
	root, err := m.checkouts.Manifest(checkout)
	if err != nil {
		return nil, err
	}
	r.Base = base{
		Commit: checkout.Commit, Manifest: root.Key, Time: time.Now().Add(-setBack).Round(0),
		UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Umask: umask,
	}
	s, err := m.begin(r)
	runtime.KeepAlive(root)
	return s, err
}

// begin records a sandbox that is about to be built, and returns it with its op locked.
func (m *Manager) begin(r record) (s *sandbox, err error) {
	if r.ID, err = m.Journal.NewID(); err != nil {
		return nil, err
	}
	r.Created, r.Active = time.Now(), time.Now()
	s = &sandbox{m: m, id: r.ID}
	s.op.Lock()
	if err := m.enlist(s, r); err != nil {
		return nil, err
	}
	return s, s.finishOrDestroy(func() error { return s.update(func(*record) {}) })
}

// finishOrDestroy runs a step in building s. If that fails, it destroys s and unlocks it.
func (s *sandbox) finishOrDestroy(step func() error) error {
	err := step()
	if err != nil {
		defer s.op.Unlock()
		return errors.Join(err, s.destroy())
	}
	return nil
}

func (s *sandbox) build(call *api.Call, req api.NewRequest, o origin) error {
	var g errgroup.Group
	g.Go(func() error { return s.createRefs(o.checkout.Commit) })
	g.Go(func() error { return s.m.Repo.UseSandboxSettings(o.git, gitwt.SandboxSettings(fs.MonitorFile)) })
	err := s.m.includes.seedFor(call, s, o.settings, req)
	if err == nil {
		_, err = s.open()
	}
	if err == nil {
		call.Progressf("writing the index")
		g.Go(func() error {
			return s.registerAtBase(o.checkout, gitwt.Head{Ref: s.record().Branch}, s.files.Load().tree.Token())
		})
		err = s.mountPublic(o.settings)
	}
	if err = cmp.Or(g.Wait(), err); err != nil {
		return err
	}
	if err := s.rememberClean(); err != nil {
		return err
	}
	if err := s.furnish(call, req, o); err != nil {
		return err
	}
	return s.enter(mounted)
}

// furnish runs what the user has asked for in each new sandbox.
func (s *sandbox) furnish(call *api.Call, req api.NewRequest, o origin) error {
	call.Progressf("running the post-checkout hook")
	if err := s.worktree().PostCheckout(o.checkout); err != nil {
		call.Noticef("%v", err) // git too keeps the worktree
	}
	if req.Dirty {
		call.Progressf("copying the uncommitted changes")
		if err := s.bringUncommitted(call); err != nil {
			return err
		}
	}
	if o.setup == "" {
		return nil
	}
	call.Progressf("running wtfs.setup")
	err := s.withTaskHold(o.settings, func() error { return s.runTask(call, task{args: []string{"/bin/sh", "-c", o.setup}}) })
	if err != nil {
		return fmt.Errorf("wtfs.setup failed (%w), so the sandbox was not made; mend the command with 'git config wtfs.setup'", err)
	}
	return call.Err()
}

// createRefs makes the sandbox's branch and pins its base, both or neither. So
// the pin shows that the branch is the sandbox's, and not one that was in its way.
func (s *sandbox) createRefs(tip gitwt.OID) error {
	r := s.record()
	updates := []gitwt.RefUpdate{{Ref: s.pins() + basePin, New: r.Base.Commit, Force: true}}
	if r.Branch != "" && tip != "" {
		updates = append(updates, gitwt.RefUpdate{Ref: r.Branch, New: tip})
	}
	err := s.m.Repo.UpdateRefs("create sandbox "+r.Name, updates...)
	if err == nil {
		return nil
	}
	if id, _ := s.m.Repo.Resolve(r.Branch); id != "" {
		return fmt.Errorf("the branch %s already exists; choose another name, or rename the branch with 'git branch -m'", r.Branch.Branch())
	}
	return fmt.Errorf("%w; choose another name", err)
}

// registerAtBase registers the worktree with the index of its unchanged base.
func (s *sandbox) registerAtBase(checkout gitwt.Request, head gitwt.Head, token string) error {
	base := s.files.Load().tree.Base()
	index := &gitwt.Index{
		Root: base.Root, RootIno: uint64(overlay.Root), DirSize: overlay.DirSize, Token: token, Top: s.record().Path,
		Stat: func(ino uint64, _ *manifest.Entry) gitwt.Stat {
			return gitwt.Stat{Ctime: base.Time, Mtime: base.Mtime(overlay.NodeID(ino)), UID: base.UID, GID: base.GID}
		},
	}
	return s.register(head, func(dir string) error { return s.m.checkouts.Populate(dir, index, checkout) })
}

func (s *sandbox) register(head gitwt.Head, fill func(dir string) error) error {
	if err := os.RemoveAll(s.dir("new")); err != nil {
		return err
	}
	return s.worktree().Register(s.dir("new"), head, fill)
}
