package overlay

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"syscall"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
)

const (
	// MaxName is the longest name of a file, in bytes.
	MaxName = 255

	// firstPosition is that of a directory's first base entry; "." and ".."
	// come before it. Names that the base lacks follow, at positions drawn
	// from the journal's counter.
	firstPosition = 3
)

// A dir is a directory's entries: the base's, and those of all layers merged.
type dir struct {
	id      NodeID
	base    *manifest.Dir
	changed map[string]*dirent

	// added lists, by position, the changed entries that the base has no name
	// for. Removed ones linger with Node 0, and dead counts them.
	added []*dirent
	dead  int
}

type dirent struct {
	journal.Entry
	layer journal.LayerID // whose record this is
	hides bool            // a layer below that one has a record too
}

func (t *Tree) dir(id NodeID) (*dir, error) {
	if d := t.dirs[id]; d != nil {
		return d, nil
	}
	ref, err := t.base.locate(id)
	if err != nil {
		return nil, err
	}
	d := &dir{id: id, base: cmp.Or(ref.dir, noEntries)}
	for l := range mentioning(t.layers, id) {
		if err := t.store.journal.Entries(l.id, id, func(e journal.Entry) error { d.merge(l.id, e); return nil }); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(d.added, func(a, b *dirent) int { return cmp.Compare(a.Position, b.Position) })
	t.cacheDir(d)
	return d, nil
}

func (t *Tree) cacheDir(d *dir) {
	if len(t.dirs) >= maxCachedDirs {
		clear(t.dirs)
	}
	t.dirs[d.id] = d
}

// merge adds a record from a layer below those merged so far.
func (d *dir) merge(layer journal.LayerID, e journal.Entry) {
	if above := d.changed[e.Name]; above != nil {
		above.hides = true
		return
	}
	d.insert(&dirent{Entry: e, layer: layer})
}

func (d *dir) insert(e *dirent) {
	if d.changed == nil {
		d.changed = map[string]*dirent{}
	}
	d.changed[e.Name] = e
	if e.Node != 0 && e.Position >= journal.FirstID {
		d.added = append(d.added, e)
	}
}

// lookup returns the entry for name; its Node is 0 if there is none.
func (d *dir) lookup(name string) journal.Entry {
	if e := d.changed[name]; e != nil {
		return e.Entry
	}
	e := journal.Entry{Link: Link{Parent: d.id, Name: name}}
	if i, ok := d.base.Find(name); ok {
		e.Node, e.Position = d.id+NodeID(d.base.Entries[i].Offset()), uint64(i+firstPosition)
	}
	return e
}

// needsWhiteout reports whether name exists anywhere below the top layer.
func (d *dir) needsWhiteout(top journal.LayerID, name string) bool {
	if e := d.changed[name]; e != nil && (e.hides || e.layer != top) {
		return true
	}
	_, inBase := d.base.Find(name)
	return inBase
}

// apply brings d up to date with an entry that was committed to the top layer.
func (d *dir) apply(top journal.LayerID, e journal.Entry) {
	whiteout := d.needsWhiteout(top, e.Name)
	old := d.changed[e.Name]
	hides := old != nil && (old.hides || old.layer != top)
	if old != nil && old.Node != 0 && old.Position >= journal.FirstID {
		if e.Node != 0 {
			*old = dirent{e, top, hides} // replaced in place, at the same position
			return
		}
		old.Node = 0
		if d.dead++; d.dead > len(d.added)/2 {
			d.added, d.dead = slices.DeleteFunc(d.added, func(e *dirent) bool { return e.Node == 0 }), 0
		}
	}
	if e.Node == 0 && !whiteout {
		delete(d.changed, e.Name)
		return
	}
	d.insert(&dirent{e, top, hides})
}

// after yields the entries whose positions follow the given one.
func (d *dir) after(position uint64) func(yield func(journal.Entry) bool) {
	return func(yield func(journal.Entry) bool) {
		for i := max(position, firstPosition-1) - (firstPosition - 1); i < uint64(len(d.base.Entries)); i++ {
			b := &d.base.Entries[i]
			e := journal.Entry{Link: Link{Parent: d.id, Name: b.Name}, Node: d.id + NodeID(b.Offset()), Position: i + firstPosition}
			if changed := d.changed[b.Name]; changed != nil {
				e = changed.Entry
			}
			if e.Node != 0 && !yield(e) {
				return
			}
		}
		start := sort.Search(len(d.added), func(i int) bool { return d.added[i].Position > position })
		for _, e := range d.added[start:] {
			if e.Node != 0 && !yield(e.Entry) {
				return
			}
		}
	}
}

func (d *dir) empty() bool {
	for range d.after(0) {
		return false
	}
	return true
}

// child returns the node of one of d's entries, without searching the base for it.
func (t *Tree) child(d *dir, e journal.Entry) (*node, error) {
	if d.changed[e.Name] != nil {
		return t.node(e.Node)
	}
	if n, err := t.changedNode(e.Node); n != nil || err != nil {
		return n, err
	}
	ref, err := baseChild(d.id, d.base, int(e.Position-firstPosition))
	if err != nil {
		return nil, err
	}
	return t.base.node(e.Node, ref), nil
}

// Lookup passes the node called name to found, or returns ENOENT. The node
// cannot change before found returns.
func (t *Tree) Lookup(parent NodeID, name string, found func(Attr)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.lookup(Link{Parent: parent, Name: name})
	if err == nil {
		found(n.attr())
	}
	return err
}

func (t *Tree) lookup(l Link) (*node, error) {
	if len(l.Name) > MaxName {
		return nil, syscall.ENAMETOOLONG
	}
	d, err := t.dir(l.Parent)
	if err != nil {
		return nil, err
	}
	e := d.lookup(l.Name)
	if e.Node == 0 {
		return nil, syscall.ENOENT
	}
	return t.child(d, e)
}

// List visits the entries of a directory that follow position, until visit
// returns false. Position 0 is the start, and "." and ".." come first. An entry
// that exists throughout a listing is visited exactly once, however many calls
// the listing takes and whatever else changes between them.
func (t *Tree) List(id NodeID, position uint64, visit func(name string, position uint64, a Attr) bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if more, err := t.listDots(id, position, visit); !more {
		return err
	}
	d, err := t.dir(id)
	if err != nil {
		return err
	}
	for e := range d.after(position) {
		n, err := t.child(d, e)
		if err != nil {
			return err
		}
		if !visit(e.Name, e.Position, n.attr()) {
			break
		}
	}
	return nil
}

func (t *Tree) listDots(id NodeID, position uint64, visit func(string, uint64, Attr) bool) (more bool, err error) {
	for i, name := range [...]string{".", ".."} {
		if position >= firstPosition-1 {
			break
		}
		n, err := t.node(id)
		if errors.Is(err, syscall.ESTALE) {
			return false, syscall.ENOENT
		}
		if err != nil || position <= uint64(i) && !visit(name, uint64(i+1), n.attr()) {
			return false, err
		}
		if len(n.Links) > 0 {
			id = n.Links[0].Parent
		}
	}
	return true, nil
}
