package sandbox

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/internal/storage"
)

// Config is what a Manager needs of the daemon.
type Config struct {
	Repo      *gitwt.Repo
	Keeper    fs.Keeper
	Inherited map[string]int // the descriptors that the Keeper had for the last server

	// OpenDoor serves the API at a socket, to callers confined to a sandbox.
	OpenDoor func(path string, sandbox uint64) (io.Closer, error)
	// Serving is called once the inherited mounts are being served again.
	Serving func()
	// Unmounted is called after a view has gone.
	Unmounted func()
}

// A Manager has all of a repository's sandboxes. The process's working
// directory must be the repository's state directory.
type Manager struct {
	Config
	*storage.Storage
	manifests *manifest.Store
	checkouts *gitwt.Checkouts
	includes  *includes
	runtime   runtimeDir
	history   *history
	chores    chores

	// The package comment has what these are for, and their order.
	queue       chan struct{} // a lock whose waiters are served in order, and can give up
	sweeping    sync.Mutex
	building    sync.RWMutex
	injecting   sync.RWMutex
	mountPoints sync.Mutex

	sweepWanted     atomic.Bool
	purged          atomic.Int32              // sandboxes, since the manifests were last collected
	configuredTrunk atomic.Pointer[gitwt.Ref] // wtfs.trunk, when the settings were last read

	mu       sync.RWMutex
	all      map[uint64]*sandbox // removed ones too
	named    map[string]*sandbox
	mounted  map[string]*sandbox // by the path of each view
	confined map[proc.Namespace]confinement
}

// Open brings back every sandbox as the last daemon left it.
func Open(c Config) (m *Manager, err error) {
	m = &Manager{
		Config: c, queue: make(chan struct{}, 1), history: newHistory(),
		all: map[uint64]*sandbox{}, named: map[string]*sandbox{}, mounted: map[string]*sandbox{},
		confined: map[proc.Namespace]confinement{},
	}
	if m.Storage, err = storage.Open(".", m.reclaimSpace); err != nil {
		return nil, err
	}
	m.manifests = manifest.NewStore(m.Journal)
	m.checkouts = gitwt.NewCheckouts(c.Repo, m.manifests, ".", m.Journal.Room)
	m.includes = newIncludes(m)
	if err := m.recover(); err != nil {
		return nil, err
	}
	return m, nil
}

// Close unmounts everything. The next daemon mounts it again.
func (m *Manager) Close() error {
	m.chores.stop()
	forEach(m.sandboxes(), func(s *sandbox) error {
		if s.op.TryLock() { // a call that has outstayed the daemon is recovered from later
			defer s.op.Unlock()
		}
		return s.detach()
	})
	m.runtime.remove()
	m.checkouts.Close()
	return m.Storage.Close()
}

// HandOver stops serving, and leaves every mount for the next server.
func (m *Manager) HandOver() error {
	m.chores.stop()
	forEach(m.sandboxes(), func(s *sandbox) error {
		if f := s.files.Load(); f != nil {
			f.views.Leave()
		}
		return nil
	})
	// Closing the journal would flush a memtable while every caller waits. The
	// next server reads its log instead, as after a kill.
	m.checkouts.Close()
	return nil
}

// Mounts returns how many views are mounted.
func (m *Manager) Mounts() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.mounted)
}

// sandboxes returns all, in any phase, oldest first.
func (m *Manager) sandboxes() []*sandbox {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.SortedFunc(maps.Values(m.all), func(a, b *sandbox) int { return cmp.Compare(a.id, b.id) })
}

// inPhase returns the sandboxes that are in one of some phases, oldest first.
func (m *Manager) inPhase(phases ...phase) []*sandbox {
	return slices.DeleteFunc(m.sandboxes(), func(s *sandbox) bool { return !slices.Contains(phases, s.record().Phase) })
}

// atOnce is how many sandboxes forEach works on at a time. Most of that work is git's.
const atOnce = 8

// forEach works on several sandboxes at once, and logs what fails.
func forEach(sandboxes []*sandbox, do func(*sandbox) error) {
	var g errgroup.Group
	g.SetLimit(atOnce)
	for _, s := range sandboxes {
		g.Go(func() error {
			s.logged(do(s))
			return nil
		})
	}
	_ = g.Wait()
}

// counting yields each sandbox, and has the caller's progress say which.
func counting(call *api.Call, doing string, sandboxes []*sandbox) iter.Seq[*sandbox] {
	return func(yield func(*sandbox) bool) {
		for i, s := range sandboxes {
			call.Progressf("%s sandbox %q, %d of %d", doing, s.record().Name, i+1, len(sandboxes))
			if !yield(s) {
				return
			}
		}
	}
}

var errNoSandbox = errors.New("there is no sandbox")

// find returns the live sandbox of a name.
func (m *Manager) find(name string) (*sandbox, error) {
	m.mu.RLock()
	s := m.named[name]
	m.mu.RUnlock()
	if s == nil || !s.record().live() {
		return nil, m.noSandbox(name)
	}
	return s, nil
}

// claim returns the live sandbox of a name, for the caller to change, with its
// op locked. It waits for one that is being made.
func (m *Manager) claim(call *api.Call, name string) (*sandbox, error) {
	m.mu.RLock()
	s := m.named[name]
	m.mu.RUnlock()
	if call.Confined != 0 && (s == nil || s.id != call.Confined && s.record().Parent != call.Confined) {
		return nil, api.Refused.Errorf("an agent under 'wtfs run' can act on its own sandbox only, and %q is not it", name)
	}
	if s == nil {
		return nil, m.noSandbox(name)
	}
	// A setup or a hook that we are running would wait for itself.
	if s.record().Phase == creating && (call.Confined != 0 || slices.Contains(proc.Lineage(call.PID), os.Getpid())) {
		return nil, api.Refused.Errorf("sandbox %q is still being set up; do this once 'wtfs new' has returned", name)
	}
	if s.op.Lock(); !s.record().live() {
		s.op.Unlock()
		return nil, m.noSandbox(name)
	}
	if err := s.repair(call); err != nil {
		s.op.Unlock()
		return nil, err
	}
	return s, nil
}
