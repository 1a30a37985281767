package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/confine"
	"github.com/wtfs-dev/wtfs/internal/guard"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// A confinement is a user namespace that was made for a sandbox. It is
// remembered for as long as any process is in it, which can be long after the
// hold. The descriptor is of its mount namespace, which keeps it and its number.
type confinement struct {
	sandbox uint64
	fd      int
}

// keptName is the name under which the Keeper has a confinement's descriptor.
const keptName = "namespace %d of sandbox %d"

// Confined registers the namespace that a holder has just made.
func (m *Manager) Confined(call *api.Call, req api.ConfinedRequest) (api.None, error) {
	s, err := m.find(req.Name)
	if err != nil {
		return api.None{}, err
	}
	if h := s.record().Hold; h == nil || !slices.ContainsFunc(h.Holders, func(id proc.ID) bool { return id.PID == call.PID }) {
		return api.None{}, fmt.Errorf("the hold on sandbox %q has ended; run the command again", req.Name)
	}
	return api.None{}, m.confine(req.PID, s.id)
}

func (m *Manager) confine(pid int, sandbox uint64) error {
	if len(proc.Namespaces(pid)) == 0 {
		return fmt.Errorf("process %d is in no namespace of its own; is this command in another pid namespace than the daemon?", pid)
	}
	ns, fd, err := proc.OpenMountNamespace(pid)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.confined[ns]; known {
		return syscall.Close(fd)
	}
	m.confined[ns] = confinement{sandbox, fd}
	m.Keeper.Keep(fmt.Sprintf(keptName, ns, sandbox), fd)
	return nil
}

// ConfinedTo returns the id of the sandbox that a process or thread is confined to, or 0.
func (m *Manager) ConfinedTo(pid int) uint64 {
	m.mu.RLock()
	none := len(m.confined) == 0
	m.mu.RUnlock()
	if none {
		return 0
	}
	chain := proc.Namespaces(pid)
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, ns := range slices.Backward(chain) {
		if c, ok := m.confined[ns]; ok {
			return c.sandbox
		}
	}
	return 0
}

func (m *Manager) confinements() map[proc.Namespace]confinement {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return maps.Clone(m.confined)
}

// forgetNamespaces lets go of those that no process is in.
func (m *Manager) forgetNamespaces() error {
	before := m.confinements()
	// A process that forks and exits can slip through one pass over /proc.
	for pass := 0; pass < 2 && len(before) > 0; pass++ {
		inhabited := proc.Inhabited()
		maps.DeleteFunc(before, func(ns proc.Namespace, _ confinement) bool { return inhabited[ns] })
	}
	m.injecting.Lock()
	defer m.injecting.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	for ns, c := range before {
		if m.confined[ns] == c {
			delete(m.confined, ns)
			m.Keeper.Drop(fmt.Sprintf(keptName, ns, c.sandbox))
			_ = syscall.Close(c.fd)
		}
	}
	return nil
}

// adoptNamespace reports whether an inherited descriptor is a confinement's.
func (m *Manager) adoptNamespace(name string, fd int) bool {
	var ns proc.Namespace
	c := confinement{fd: fd}
	if _, err := fmt.Sscanf(name, keptName, &ns, &c.sandbox); err != nil {
		return false
	}
	m.confined[ns] = c
	return true
}

// plan says how to confine a command to the held sandbox.
func (s *sandbox) plan(inPlace bool) confine.Plan {
	r, repo := s.record(), s.m.Repo
	if r.Hold.Unconfined {
		return confine.Plan{Unconfined: true, Dir: s.viewPath(fs.Owner), Env: r.environment()}
	}
	p := confine.Plan{
		Env: r.environment(), ReadOnly: repo.OtherCheckouts(), View: s.viewPath(fs.Owner),
		CommonDir: repo.CommonDir, StateDir: repo.Path(api.StateDir), Door: s.dir("door"), DoorInGit: guard.DoorDir,
		Runtime: s.m.runtime.user, Inside: s.inRuntime(), PrivateGit: guard.GitDir(s.dir("guard")), At: []string{r.Path},
	}
	for _, other := range s.m.inPhase(creating, mounted, parked) {
		p.Roots = append(p.Roots, rootOf(other.record()))
	}
	slices.Sort(p.Roots)
	p.Roots = slices.Compact(p.Roots)
	if repo.Checkout != "" {
		if p.ReadOnly = append(p.ReadOnly, repo.Checkout); inPlace {
			p.At = append(p.At, repo.Checkout)
		}
	}
	p.Dir = p.At[len(p.At)-1]
	return p
}
