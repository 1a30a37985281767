package overlay

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/wtfs-dev/wtfs/journal"
)

// A Fault is a disagreement among the records and the content files.
type Fault struct {
	What     string
	Repaired bool
	// Harmless marks the leftover of a write that never returned.
	Harmless bool
}

// A Checker looks for faults. It checks a layer's contents once, however many stacks have it.
type Checker struct {
	Repair bool
	Keep   string // where a repair puts the content files that no record has

	// Op has what the repairs have changed, to be invalidated.
	Op Op

	faults []Fault
	seen   map[journal.LayerID]bool
}

// note records a fault, and repairs it if that is wanted and repair is not nil.
func (c *Checker) note(f Fault, repair func() error) (err error) {
	if c.Repair && repair != nil {
		err = repair()
		f.Repaired = err == nil
	}
	c.faults = append(c.faults, f)
	return err
}

func (c *Checker) take() (faults []Fault) {
	faults, c.faults = c.faults, nil
	return faults
}

// Tree checks a tree, whose users wait meanwhile.
func (c *Checker) Tree(t *Tree) ([]Fault, error) { return c.tree(t, true) }

// Frozen checks the contents of a tree that is only ever forked or restored. Its
// top layer must stay empty, so its names are checked when they are in use again.
func (c *Checker) Frozen(t *Tree) ([]Fault, error) { return c.tree(t, false) }

func (c *Checker) tree(t *Tree, names bool) ([]Fault, error) {
	t.writers.Lock()
	defer t.writers.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropCaches() // it is the journal that is checked
	defer t.dropCaches()
	if c.seen == nil {
		c.seen = map[journal.LayerID]bool{}
	}
	for _, l := range t.layers {
		if !c.seen[l.id] {
			c.seen[l.id] = true
			if err := cmp.Or(c.contents(t, l), c.strays(t.store, l.id)); err != nil {
				return c.take(), err
			}
		}
	}
	var err error
	if names {
		err = c.names(t)
	}
	return c.take(), err
}

func (c *Checker) names(t *Tree) error {
	ids := map[NodeID]bool{}
	for _, l := range t.layers {
		if err := t.store.journal.EachID(l.id, func(id NodeID) error { ids[id] = true; return nil }); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		if err := c.node(t, id); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) describe(id NodeID, links []Link) string {
	if len(links) > 0 {
		if path, reachable := t.path(links[0]); reachable && path != "" {
			return strconv.Quote(path)
		}
	}
	return fmt.Sprint("node ", id)
}

// contents finds the files that are shorter than their records. They read as
// what is left of them, so all that a repair can do is to accept that.
func (c *Checker) contents(t *Tree, l *layer) error {
	s := t.store
	return s.journal.EachNode(l.id, func(n journal.Node) error {
		if n.Data != journal.DataOwn || len(n.Links) == 0 {
			return nil
		}
		length, err := s.files.length(journal.Content{Layer: l.id, Node: n.ID})
		if err != nil || max(length, 0) >= n.Size {
			return err
		}
		if now, _, err := s.journal.Node(l.id, n.ID); err != nil || now.Data != journal.DataOwn {
			return err // Collect has taken it
		}
		what := fmt.Sprintf("%s has %d of its %d bytes", t.describe(n.ID, n.Links), max(length, 0), n.Size)
		return c.note(Fault{What: what}, func() error {
			c.Op.Nodes = append(c.Op.Nodes, n.ID)
			t.monitor.add(Change{Verb: Modified, Time: n.Ctime})
			return s.resize(l.id, n, length)
		})
	})
}

// resize makes a record agree with a content file's length, which is -1 if there is none.
func (s *Store) resize(layer journal.LayerID, n journal.Node, length int64) error {
	if n.Size = max(length, 0); length < 0 {
		n.Data = journal.DataNone
	}
	b := journal.Batch{Frees: true}
	b.PutNode(layer, &n)
	return s.journal.Commit(&b)
}

// numbered returns the names in a directory that are numbers.
func numbered[T ~uint64](dir string) (ids []T, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if id, err := strconv.ParseUint(e.Name(), 10, 64); err == nil && id != 0 {
			ids = append(ids, T(id))
		}
	}
	return ids, err
}

// strays finds a layer's content files that have no record. Nobody may be writing to it.
func (c *Checker) strays(s *Store, layer journal.LayerID) error {
	ids, err := numbered[NodeID](s.files.layerDir(layer))
	var suspects []journal.Content
	for _, id := range ids {
		n, _, failed := s.journal.Node(layer, id)
		if err = cmp.Or(err, failed); n.Data != journal.DataOwn {
			suspects = append(suspects, journal.Content{Layer: layer, Node: id})
		}
	}
	if err != nil {
		return err
	}
	return c.setAside(s, suspects)
}

// Store finds the directories of layers that no stack has.
func (c *Checker) Store(s *Store) ([]Fault, error) {
	ids, err := numbered[journal.LayerID](s.files.dir)
	var suspects []journal.Content
	s.mu.Lock()
	for _, id := range ids {
		if s.layers[id] == nil {
			suspects = append(suspects, journal.Content{Layer: id})
		}
	}
	s.mu.Unlock()
	err = cmp.Or(err, c.setAside(s, suspects))
	return c.take(), err
}

// setAside reports those of some unrecorded contents that are not on their way out.
func (c *Checker) setAside(s *Store, suspects []journal.Content) error {
	doomed, err := s.journal.Doomed()
	going := map[journal.Content]bool{}
	for _, d := range doomed {
		going[d] = true
	}
	for _, name := range suspects {
		path := s.files.layerDir(name.Layer)
		if name.Node != 0 {
			path = s.files.path(name)
		}
		if _, gone := os.Lstat(path); err != nil || gone != nil || going[name] || going[journal.Content{Layer: name.Layer}] {
			continue
		}
		within := path[len(s.files.dir):]
		err = c.note(Fault{What: "no record has layers" + within, Harmless: true}, func() error {
			s.files.open.Remove(name)
			return errors.Join(os.MkdirAll(filepath.Dir(c.Keep+within), 0o700), os.Rename(path, c.Keep+within))
		})
	}
	return err
}

// node checks that a node and the names that lead to it and from it agree.
func (c *Checker) node(t *Tree, id NodeID) error {
	n, err := t.node(id)
	switch {
	case errors.Is(err, syscall.ESTALE):
		return nil
	case err != nil:
		return c.note(Fault{What: err.Error()}, nil)
	}
	for _, l := range n.Links {
		if err := c.link(t, n, l); err != nil {
			return err
		}
	}
	if !n.isDir() {
		return nil
	}
	d, err := t.dir(id)
	if err != nil {
		return err
	}
	for _, e := range slices.Collect(d.after(0)) {
		if err := c.entry(t, d, e); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) link(t *Tree, n *node, l Link) error {
	d, err := t.dir(l.Parent)
	if err != nil {
		return err
	}
	var repair func() error
	switch d.lookup(l.Name).Node {
	case n.ID:
		return nil
	case 0:
		repair = func() error { return c.setEntry(t, l, n.ID) }
	}
	return c.note(Fault{What: t.describe(n.ID, []Link{l}) + " is missing from its directory"}, repair)
}

func (c *Checker) entry(t *Tree, d *dir, e journal.Entry) error {
	if d.changed[e.Name] == nil {
		return nil
	}
	name := func() string { return t.describe(e.Node, []Link{e.Link}) }
	switch n, err := t.node(e.Node); {
	case errors.Is(err, syscall.ESTALE):
		return c.note(Fault{What: name() + " is a name without a file"}, func() error { return c.setEntry(t, e.Link, 0) })
	case err == nil && !slices.Contains(n.Links, e.Link):
		return c.note(Fault{What: name() + " leads to a file that has no such name"}, nil)
	}
	return nil
}

func (c *Checker) setEntry(t *Tree, l Link, id NodeID) error {
	x := t.begin(&c.Op)
	c.Op.Nodes = append(c.Op.Nodes, l.Parent)
	x.log(Modified, l)
	if err := x.setEntry(l, id); err != nil {
		return err
	}
	return x.commit()
}
