package overlay

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/wtfs-dev/wtfs/journal"
)

func orphanLink(id NodeID) Link {
	return Link{Parent: orphanage, Name: strconv.FormatUint(uint64(id), 10)}
}

// Release frees a node if it is an orphan and inUse says that nobody has it.
func (t *Tree) Release(id NodeID, inUse func(NodeID) bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := t.dir(orphanage)
	if err != nil || len(d.added) == 0 || d.lookup(orphanLink(id).Name).Node == 0 || inUse(id) {
		return err
	}
	return t.free(id)
}

// Orphans lists the nodes that have no name.
func (t *Tree) Orphans() (ids []NodeID, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := t.dir(orphanage)
	if err != nil {
		return nil, err
	}
	for e := range d.after(0) {
		ids = append(ids, e.Node)
	}
	return ids, nil
}

// ReleaseAll is Release for every orphan.
func (t *Tree) ReleaseAll(inUse func(NodeID) bool) error {
	orphans, err := t.Orphans()
	for _, id := range orphans {
		if err := t.Release(id, inUse); err != nil {
			return err
		}
	}
	return err
}

func (t *Tree) free(id NodeID) error {
	x, top := t.begin(new(Op)), t.top()
	x.batch.Frees = true
	n, err := t.node(id)
	if err != nil && !errors.Is(err, syscall.ESTALE) {
		return err
	}
	if n != nil && n.isDir() {
		if err := t.dropWhiteouts(id); err != nil {
			return err
		}
	}
	if n != nil && t.owns(n) {
		x.batch.Doom(n.content())
		defer t.store.reaper.wake()
	}
	hides := false
	for l := range mentioning(t.layers, id) {
		hides = hides || l != top
	}
	if hides {
		x.batch.PutNode(top.id, &journal.Node{ID: id, Data: journal.DataGone})
		top.mention(id)
	} else {
		x.batch.DeleteNode(top.id, id)
	}
	if err := errors.Join(x.setEntry(orphanLink(id), 0), x.commit()); err != nil {
		return err
	}
	top.bytes.Add(-t.ownedSize(n))
	if delete(t.nodes, id); !hides {
		delete(top.mentions, id)
	}
	return nil
}

// dropWhiteouts deletes the top layer's records in a removed directory.
func (t *Tree) dropWhiteouts(id NodeID) error {
	d, err := t.dir(id)
	if err != nil {
		return err
	}
	delete(t.dirs, id)
	var b journal.Batch
	for _, e := range d.changed {
		if e.layer == t.top().id {
			b.DeleteEntry(e.layer, e.Link)
		}
		if err := t.store.journal.CommitIfFull(&b); err != nil {
			return err
		}
	}
	return t.store.journal.Commit(&b)
}
