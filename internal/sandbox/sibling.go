package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/confine"
	"github.com/wtfs-dev/wtfs/internal/guard"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// NewSibling serves a confined agent's hook. The sandbox that it makes is held
// for that agent, with a guard of its own, and put into the agent's namespace.
func (m *Manager) NewSibling(call *api.Call, req api.NewRequest) (api.Sandbox, error) {
	m.mu.RLock()
	parent := m.all[call.Confined]
	m.mu.RUnlock()
	if !req.ForAgent || parent == nil || !parent.record().live() {
		return api.Sandbox{}, api.Refused.Errorf("sandboxes do not nest, and an agent under 'wtfs run' gets others only through its hook; ask its user to make one")
	}
	agent, err := proc.Agent(call.PID)
	if err != nil {
		return api.Sandbox{}, err
	}
	s, err := m.claimOrCreateSibling(call, parent, req.Name)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer s.op.Unlock()
	if s.record().Hold == nil {
		if err := s.holdFor(parent, agent); err != nil {
			return api.Sandbox{}, err
		}
	}
	return s.describe(), nil
}

func (m *Manager) claimOrCreateSibling(call *api.Call, parent *sandbox, name string) (*sandbox, error) {
	if s, err := m.find(name); err == nil && s != parent {
		return m.claim(call, name)
	}
	// Nothing is taken from the agent's own git dir but what it has published.
	trusted := *call
	trusted.GitDir, trusted.Top = parent.worktree().Admin, parent.record().Path
	return m.create(&trusted, api.NewRequest{Name: name, Temporary: true, ForAgent: true}, m.settings)
}

func (s *sandbox) holdFor(parent *sandbox, agent proc.ID) error {
	err := errors.Join(s.update(func(r *record) { r.Agent, r.Parent = agent, parent.id }), s.mount())
	if err == nil {
		err = s.beginHold(hold{Kind: fs.Owner, Holders: []proc.ID{agent}}, false)
	}
	if err != nil {
		return err
	}
	s.watchHolder(agent)
	git := s.inRuntime("git")
	err = s.m.inject(func(sandbox uint64) bool { return sandbox == parent.id }, confine.Addition{
		Dirs:     []string{s.inRuntime(), git},
		Symlinks: map[string]string{s.inRuntime("repo"): parent.inRuntime("repo")},
		Grafts: []confine.Graft{
			{From: guard.GitDir(s.dir("guard")), To: git},
			{From: parent.dir("door"), To: filepath.Join(git, guard.DoorDir), ReadOnly: true},
			{From: s.viewPath(fs.Owner), To: s.record().Path},
		},
	})
	if err != nil {
		return errors.Join(fmt.Errorf("%w; under --in-place, wtfs.root must lie outside the checkout", err), s.endHold())
	}
	return nil
}

// inject adds to the namespaces of the sandboxes that match.
func (m *Manager) inject(match func(sandbox uint64) bool, a confine.Addition) error {
	m.injecting.RLock()
	defer m.injecting.RUnlock()
	var g errgroup.Group
	for _, c := range m.confinements() {
		if match(c.sandbox) {
			g.Go(func() error { return confine.Inject(c.fd, a) })
		}
	}
	return g.Wait()
}

// showToAgents makes a public view that has just been mounted appear in the
// namespaces of agents that are running, so that they can read it. Where mounts
// propagate, as under systemd, the kernel has done that already.
func (m *Manager) showToAgents(path string) {
	if len(m.confinements()) == 0 {
		return
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(path))
	if len(mounts) == 1 && !strings.Contains(mounts[0].Optional, "shared:") {
		// It fails for one that has its own sandbox in place of the root.
		_ = m.inject(func(uint64) bool { return true }, confine.Addition{Grafts: []confine.Graft{{From: path, To: path}}})
	}
}
