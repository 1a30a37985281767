package overlay

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
)

// The caches are emptied at these sizes. The journal has everything.
const (
	maxCachedNodes = 32 << 10
	maxCachedDirs  = 16 << 10
)

// A Tree is a stack of layers over a base. It is safe for concurrent use. Only
// one may be open on a stack.
type Tree struct {
	store *Store
	stack StackID
	base  Base

	// writers is held shared while a content file changes, and exclusively to
	// change which layer is the top.
	writers  sync.RWMutex
	contents contentLocks

	generations atomic.Pointer[generations] // replaced under mu, never modified

	mu      sync.Mutex
	layers  []*layer // bottom first
	nodes   map[NodeID]*node
	dirs    map[NodeID]*dir
	monitor monitor
	changed time.Time
	version uint64
}

// A node is a record with its contents traced to where they are. It is not
// modified once it is in the cache.
type node struct {
	// Node.Data is DataNone, DataBase or DataOwn, the last meaning "in home".
	journal.Node
	home journal.LayerID
	base *manifest.Entry // if Data is DataBase

	logged time.Duration // when the monitor last heard of a change to the bytes
}

func (n *node) isDir() bool { return n.Mode&syscall.S_IFMT == syscall.S_IFDIR }

func (n *node) isFile() bool { return n.Mode&syscall.S_IFMT == syscall.S_IFREG }

func (n *node) pointsAtGitDir() bool { return n.base != nil && n.base.Kind == manifest.GitFile }

// isGitFile reports whether n is the top ".git" file, which nobody may change.
// Git removes and rewrites those of submodules, which are then ordinary files.
func (n *node) isGitFile() bool { return n.pointsAtGitDir() && n.base.Source == "" }

func (n *node) content() journal.Content { return journal.Content{Layer: n.home, Node: n.ID} }

// Attr is a node as stat sees it. Its slices are shared and must not be modified.
type Attr struct {
	*journal.Node

	// GitFile marks a ".git" file, which has no bytes here until it is
	// rewritten. It points at the view's git dir, joined with GitSubdir.
	GitFile   bool
	GitSubdir string

	home journal.LayerID
}

func (n *node) attr() Attr {
	if n.pointsAtGitDir() {
		return Attr{Node: &n.Node, GitFile: true, GitSubdir: n.base.Source}
	}
	return Attr{Node: &n.Node, home: n.home}
}

// Open returns the tree that a stack makes over base.
func (s *Store) Open(id StackID, base Base) (*Tree, error) {
	layers, err := s.stack(id)
	if err != nil {
		return nil, err
	}
	t := &Tree{store: s, stack: id, base: base, monitor: newMonitor()}
	t.setLayers(layers)
	t.dropCaches()
	return t, t.loadGenerations()
}

// Base returns the base that t was opened on.
func (t *Tree) Base() *Base { return &t.base }

func (t *Tree) setLayers(layers []*layer) {
	for _, l := range layers {
		l.index(t.store.journal)
	}
	t.layers = layers
}

// Shrink gives back the memory of t's caches.
func (t *Tree) Shrink() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropCaches()
}

func (t *Tree) dropCaches() {
	t.nodes, t.dirs = map[NodeID]*node{}, map[NodeID]*dir{}
}

func (t *Tree) top() *layer { return t.layers[len(t.layers)-1] }

// Statfs describes the disk that t's changes go to.
func (t *Tree) Statfs() (syscall.Statfs_t, error) { return t.store.journal.Statfs() }

// NextID returns an id above that of every node so far.
func (t *Tree) NextID() NodeID { return NodeID(t.store.journal.NextID()) }

// Stat returns a node's attributes.
func (t *Tree) Stat(id NodeID) (Attr, error) {
	n, err := t.lockedNode(id)
	if err != nil {
		return Attr{}, err
	}
	return n.attr(), nil
}

func (t *Tree) lockedNode(id NodeID) (*node, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.node(id)
}

// node returns the current state of a node, or ESTALE. It needs t.mu, as do the
// other unexported methods that do not take it.
func (t *Tree) node(id NodeID) (*node, error) {
	if n, err := t.changedNode(id); n != nil || err != nil {
		return n, err
	}
	ref, err := t.base.locate(id)
	if err != nil {
		return nil, err
	}
	if ref.entry == nil {
		return nil, syscall.ESTALE
	}
	return t.base.node(id, ref), nil
}

// changedNode returns nil for a node of which no layer has a record.
func (t *Tree) changedNode(id NodeID) (*node, error) {
	if n := t.nodes[id]; n != nil {
		return n, nil
	}
	n, err := t.loadNode(id)
	if n == nil || err != nil {
		return nil, err
	}
	if err := t.traceContents(n); err != nil {
		return nil, err
	}
	t.cacheNode(n)
	return n, nil
}

func (t *Tree) cacheNode(n *node) {
	if len(t.nodes) >= maxCachedNodes {
		clear(t.nodes)
	}
	t.nodes[n.ID] = n
}

func (t *Tree) loadNode(id NodeID) (n *node, err error) {
	for l := range mentioning(t.layers, id) {
		record, found, err := t.store.journal.Node(l.id, id)
		switch {
		case err != nil:
			return nil, err
		case !found:
			continue
		case record.Data == journal.DataGone:
			return nil, syscall.ESTALE
		case n == nil:
			n = &node{Node: record}
		}
		if record.Data != journal.DataBelow {
			n.Data, n.home = record.Data, l.id
			return n, nil
		}
	}
	if n != nil {
		return nil, fmt.Errorf("node %d: no layer has its contents; run 'wtfs fsck'", id)
	}
	return nil, nil
}

// traceContents completes a node that was just read from the journal.
func (t *Tree) traceContents(n *node) error {
	switch n.Data {
	case journal.DataBase:
		ref, err := t.base.locate(n.ID)
		if n.base = ref.entry; err == nil && n.base == nil {
			err = fmt.Errorf("node %d is not in the base; run 'wtfs fsck'", n.ID)
		}
		return err
	case journal.DataOwn:
		length, err := t.store.files.length(n.content())
		if length < 0 {
			n.Data = journal.DataNone
		}
		n.Size = min(n.Size, max(length, 0))
		return err
	}
	return nil
}
