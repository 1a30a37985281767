package overlay

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/journal"
)

// Restore makes t what the stack from is, and in the same commit makes the
// stack present what t was. The two must have one base, and no Tree may have
// changed from since it was forked.
func (t *Tree) Restore(from, present StackID) error {
	t.writers.Lock()
	defer t.writers.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.store
	target, err := s.stack(from)
	if err == nil {
		err = t.retireRemovedDirs()
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := map[StackID][]journal.LayerID{}
	if changes[t.stack], err = s.withNewTop(target[:len(target)-1]); err != nil {
		return err
	}
	if changes[present], err = s.withNewTop(t.layers); err != nil {
		return err
	}
	if err := s.setStacks(changes); err != nil {
		return err
	}
	t.setLayers(s.stacks[t.stack])
	t.dropCaches()
	t.changed, t.version = time.Now(), t.version+1
	t.monitor.add(Change{Verb: Modified, Time: t.changed})
	return nil
}

// A Difference is how a Tree differs from another stack over the same base.
type Difference struct {
	// Op has every node and name that may differ, to be invalidated.
	Op Op
	// Files has the Tree's regular files whose bytes may differ from those at
	// the same path in the other stack, by path.
	Files map[string]NodeID
}

// DifferenceFrom compares t with a stack that no Tree is open on. It reads only
// the layers that they do not share.
func (t *Tree) DifferenceFrom(id StackID) (*Difference, error) {
	other, err := t.store.Open(id, t.base)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	shared := 0
	for shared < min(len(t.layers), len(other.layers)) && t.layers[shared] == other.layers[shared] {
		shared++
	}
	d := &Difference{Files: map[string]NodeID{}}
	nodes := map[NodeID]bool{}
	for _, l := range slices.Concat(t.layers[shared:], other.layers[shared:]) {
		err := errors.Join(
			t.store.journal.EachID(l.id, func(id NodeID) error { nodes[id] = true; return nil }),
			t.store.journal.EachEntry(l.id, func(e journal.Entry) error { d.Op.Links = append(d.Op.Links, e.Link); return nil }))
		if err != nil {
			return nil, err
		}
	}
	delete(nodes, orphanage)
	// A name that leads to the same node must not be invalidated: the kernel
	// would take a directory for deleted under whoever is working in it.
	d.Op.Links = slices.DeleteFunc(d.Op.Links, func(l Link) bool { return l.Parent == orphanage || t.leadsTo(l) == other.leadsTo(l) })
	d.Op.Nodes = slices.Collect(maps.Keys(nodes))
	for _, l := range d.Op.Links {
		err = cmp.Or(err, t.addFiles(d.Files, l))
	}
	for id := range nodes {
		err = cmp.Or(err, t.addIfChanged(d.Files, other, id))
	}
	return d, err
}

func (t *Tree) leadsTo(l Link) NodeID {
	if n, err := t.lookup(l); err == nil {
		return n.ID
	}
	return 0
}

// addIfChanged adds a file that both trees have, with different contents.
func (t *Tree) addIfChanged(files map[string]NodeID, other *Tree, id NodeID) error {
	n, err := t.node(id)
	if errors.Is(err, syscall.ESTALE) || err == nil && (!n.isFile() || len(n.Links) == 0) {
		return nil
	}
	if err != nil {
		return err
	}
	if was, err := other.node(id); err == nil && was.Data == n.Data && (n.Data != journal.DataOwn || was.home == n.home) {
		return nil
	}
	return t.addFiles(files, n.Links[0])
}

// addFiles adds the files at or below a name, if the root leads to it. Nothing
// records that a base node was freed, so only its path can tell.
func (t *Tree) addFiles(files map[string]NodeID, l Link) error {
	path, _ := t.path(l)
	n, err := t.resolve(Root, path)
	if err != nil || n.ID != t.leadsTo(l) {
		return nil //nolint:nilerr // it does not
	}
	add := func(path string, n *node) bool {
		if n.isFile() && !n.pointsAtGitDir() {
			files[path] = n.ID
		}
		return true
	}
	if add(path, n); n.isDir() {
		return t.walk(n.ID, path+"/", add)
	}
	return nil
}
