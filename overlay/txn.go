package overlay

import (
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/journal"
)

// An Op is one request to change a Tree. The zero value serves a caller that
// never repeats itself.
type Op struct {
	// Request identifies the request. If Repeat is set, a process that has
	// since died may have carried it out; it then takes effect only once.
	Request uint64
	Repeat  bool

	UID, GID uint32 // who owns what the request creates

	// The Tree adds to these whatever the request changed, so that the caller
	// can tell those who have cached it.
	Nodes []NodeID
	Links []Link
	Bytes *Range // of Nodes[0]

	// Born, if set, is passed the node that the request made or linked, before
	// anything else can change it.
	Born func(Attr)
}

// A Range is a part of a file. Length 0 means to its end.
type Range struct{ Offset, Length int64 }

// A txn gathers changes to a Tree, whose mu is held, and commits them together.
// Until then neither the journal nor the caches have any of them.
type txn struct {
	t       *Tree
	op      *Op
	now     time.Time
	batch   journal.Batch
	nodes   []*node
	entries []entryChange
	changes []Change
}

type entryChange struct {
	dir   *dir
	entry journal.Entry
}

// update runs change in a transaction, which it commits unless change fails.
func (t *Tree) update(op *Op, change func(*txn) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	x := t.begin(op)
	if err := change(x); err != nil {
		return err
	}
	return x.commit()
}

func (t *Tree) begin(op *Op) *txn { return &txn{t: t, op: op, now: time.Now()} }

// edit returns a node to modify, with its ctime set. Its slices are still
// shared: replace them, do not modify them.
func (x *txn) edit(id NodeID) (*node, error) {
	for _, n := range x.nodes {
		if n.ID == id {
			return n, nil
		}
	}
	n, err := x.t.node(id)
	if err != nil {
		return nil, err
	}
	if n.isGitFile() {
		return nil, syscall.EPERM
	}
	edited := *n
	edited.Ctime = x.now
	x.nodes = append(x.nodes, &edited)
	return &edited, nil
}

// editDir is edit for a directory whose entries are about to change.
func (x *txn) editDir(id NodeID) (*node, error) {
	n, err := x.edit(id)
	switch {
	case err != nil:
		return nil, err
	case !n.isDir():
		return nil, syscall.ENOTDIR
	case n.Nlink == 0:
		return nil, syscall.ENOENT
	}
	n.Mtime = x.now
	return n, nil
}

// setEntry makes l lead to id, or with id 0 to nothing.
func (x *txn) setEntry(l Link, id NodeID) error {
	d, err := x.t.dir(l.Parent)
	if err != nil {
		return err
	}
	e := d.lookup(l.Name)
	if e.Node == 0 && id != 0 {
		if i, inBase := d.base.Find(l.Name); inBase {
			e.Position = uint64(i + firstPosition)
		} else if e.Position, err = x.t.store.journal.NewID(); err != nil {
			return err
		}
	}
	e.Node = id
	x.entries = append(x.entries, entryChange{d, e})
	return nil
}

// done reports whether the request is a repeat of the last one that left its
// receipt on a node. The kernel holds a directory's lock for as long as a
// request that changes its entries is unanswered, and likewise a file's for its
// xattrs, so no other receipt can have replaced it.
func (x *txn) done(id NodeID, links ...Link) (journal.Receipt, bool) {
	if !x.op.Repeat {
		return journal.Receipt{}, false
	}
	n, err := x.t.node(id)
	if err != nil || n.Receipt.Request != x.op.Request {
		return journal.Receipt{}, false
	}
	x.op.Nodes = append(x.op.Nodes, id, n.Receipt.Nodes[0], n.Receipt.Nodes[1])
	for _, l := range links {
		x.op.Nodes, x.op.Links = append(x.op.Nodes, l.Parent), append(x.op.Links, l)
	}
	return n.Receipt, true
}

func (x *txn) sign(n *node, first, second NodeID) {
	n.Receipt = journal.Receipt{Request: x.op.Request, Nodes: [2]NodeID{first, second}}
}

func (x *txn) commit() error {
	t, top := x.t, x.t.top()
	for _, n := range x.nodes {
		record := n.Node
		if record.Data == journal.DataOwn && n.home != top.id {
			record.Data = journal.DataBelow
		}
		x.batch.PutNode(top.id, &record)
	}
	for _, c := range x.entries {
		if c.entry.Node != 0 || c.dir.needsWhiteout(top.id, c.entry.Name) {
			x.batch.PutEntry(top.id, c.entry)
		} else {
			x.batch.DeleteEntry(top.id, c.entry.Link)
		}
	}
	if err := t.store.journal.Commit(&x.batch); err != nil {
		return err
	}
	x.publish(top)
	return nil
}

func (x *txn) publish(top *layer) {
	t, op := x.t, x.op
	for _, n := range x.nodes {
		top.mention(n.ID)
		t.cacheNode(n)
		op.Nodes = append(op.Nodes, n.ID)
	}
	for _, c := range x.entries {
		top.mention(c.dir.id)
		c.dir.apply(top.id, c.entry)
		if t.dirs[c.dir.id] != c.dir {
			delete(t.dirs, c.dir.id) // evicted and read again during this transaction
		}
		if c.dir.id != orphanage {
			op.Links = append(op.Links, c.entry.Link)
		}
	}
	t.monitor.add(x.changes...)
	if len(x.nodes) > 0 {
		t.changed, t.version = x.now, t.version+1
	}
}
