package fs

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wtfs-dev/wtfs/overlay"
)

// A Host answers the questions that a Group's views cannot. Its methods are
// called with no lock held, and must not touch the views.
type Host interface {
	// Forbid returns why a process may not write through the public view, or "".
	Forbid(pid int) string
	// Refused reports a change that was refused.
	Refused(Refusal)
	// GitStarting reports that a process is looking for the git dir of a view,
	// as each git command does first. It waits until the call returns.
	GitStarting(kind Kind, pid int)
	// RefsChanged reports that git has changed a ref behind an owner's view.
	// Git waits until the call returns.
	RefsChanged()
	// Lost reports a view that somebody else has unmounted.
	Lost(*View)
}

// A Refusal is a change that a view did not allow.
type Refusal struct {
	PID, UID        int
	Operation, Path string
	Reason          string
}

// A Keeper holds connections open in another process, so that they outlive this
// one, and writes to them on its behalf.
type Keeper interface {
	Keep(name string, fd int)
	Drop(name string)
	// Write writes each message to a kept descriptor, and returns each one's error.
	Write(name string, messages [][]byte) ([]error, error)
}

// A Group is the views of one Tree.
type Group struct {
	tree   *overlay.Tree
	host   Host
	keeper Keeper

	// writer is the kind of view that takes changes. Each change holds changing
	// shared, from its admission to its last invalidation.
	writer   atomic.Int32
	changing sync.RWMutex

	growing  growth
	probeDue atomic.Bool

	mu    sync.Mutex
	views []*View // replaced, never modified
}

// NewGroup returns a Group with no views, whose public view will take changes.
func NewGroup(tree *overlay.Tree, host Host, keeper Keeper) *Group {
	g := &Group{tree: tree, host: host, keeper: keeper}
	g.writer.Store(int32(Public))
	return g
}

// SetWriter lets only views of the given kind take changes, or none if it is
// ReadOnly. It returns when the changes under way in others have finished.
func (g *Group) SetWriter(kind Kind) {
	// The next writer must be refused outright meanwhile. Were it to wait, it
	// would hold a kernel lock that the last writer's invalidation may need.
	g.writer.Store(int32(ReadOnly))
	g.changing.Lock()
	defer g.changing.Unlock()
	g.writer.Store(int32(kind))
}

func (g *Group) takesChanges(v *View) bool {
	return !v.Kind.readOnly() && Kind(g.writer.Load()) == v.Kind
}

func (g *Group) allViews() []*View {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.views
}

// View returns the mounted view of a kind, or nil.
func (g *Group) View(kind Kind) *View {
	for _, v := range g.allViews() {
		if v.Kind == kind {
			return v
		}
	}
	return nil
}

func (g *Group) add(v *View) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.views = append(slices.Clip(g.views), v)
}

// remove reports whether v was there.
func (g *Group) remove(v *View) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.views)
	g.views = slices.DeleteFunc(slices.Clone(g.views), func(have *View) bool { return have == v })
	return len(g.views) < before
}

// inUse reports whether any view's kernel may still have a node.
func (g *Group) inUse(id overlay.NodeID) bool {
	return slices.ContainsFunc(g.allViews(), func(v *View) bool { return v.knows(id) })
}

// ReleaseOrphans frees the unlinked files that no view has.
func (g *Group) ReleaseOrphans() error { return g.tree.ReleaseAll(g.inUse) }

// Leave stops serving, and leaves the views mounted for another process to adopt.
func (g *Group) Leave() {
	// The writer goes first: its invalidations may wait for the others.
	if writer := g.View(Kind(g.writer.Load())); writer != nil {
		writer.conn.stop()
	}
	for _, v := range g.allViews() {
		v.conn.stop()
	}
}
