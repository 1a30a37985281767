package overlay

import (
	"errors"
	"slices"
	"syscall"

	"github.com/wtfs-dev/wtfs/journal"
)

// MaxLinks is how many names one file may have. A node's record lists them all.
const MaxLinks = 1000

// A Spec describes a node to create.
type Spec struct {
	Mode   uint32 // type and permissions
	Rdev   uint32
	Target string // of a symlink
}

// Create makes a node called l. If l.Name is empty the node is an orphan, as
// for O_TMPFILE.
func (t *Tree) Create(op *Op, l Link, spec Spec) error {
	return t.bear(op, l, func(x *txn) (*node, error) {
		parent, err := t.node(l.Parent)
		if err != nil {
			return nil, err
		}
		return x.newNode(parent, spec)
	})
}

// Link gives a node the further name l.
func (t *Tree) Link(op *Op, l Link, id NodeID) error {
	return t.bear(op, l, func(x *txn) (*node, error) {
		n, err := x.edit(id)
		switch {
		case err != nil:
			return nil, err
		case n.isDir():
			return nil, syscall.EPERM
		case n.Nlink >= MaxLinks:
			return nil, syscall.EMLINK
		case n.Nlink == 0:
			err = x.setEntry(orphanLink(id), 0)
		}
		return n, err
	})
}

// bear gives the name l to the node that obtain returns.
func (t *Tree) bear(op *Op, l Link, obtain func(*txn) (*node, error)) error {
	if err := t.store.room(0); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	x := t.begin(op)
	n, err := x.bear(l, obtain)
	if err == nil {
		err = x.commit()
	}
	if err != nil {
		return err
	}
	if len(x.nodes) > 0 && n.isDir() {
		t.cacheDir(&dir{id: n.ID, base: noEntries})
	}
	if op.Born != nil {
		op.Born(n.attr())
	}
	return nil
}

func (x *txn) bear(l Link, obtain func(*txn) (*node, error)) (*node, error) {
	if receipt, ok := x.done(l.Parent, l); ok {
		return x.t.node(receipt.Nodes[0])
	}
	if _, err := x.t.lookup(l); err == nil {
		return nil, syscall.EEXIST
	} else if !errors.Is(err, syscall.ENOENT) {
		return nil, err
	}
	n, err := obtain(x)
	if err != nil {
		return nil, err
	}
	if l.Name == "" {
		return n, x.setEntry(orphanLink(n.ID), n.ID)
	}
	parent, err := x.attach(n, l)
	if err != nil {
		return nil, err
	}
	x.sign(parent, n.ID, 0)
	x.log(Created, l)
	return n, x.setEntry(l, n.ID)
}

func (x *txn) newNode(parent *node, spec Spec) (*node, error) {
	id, err := x.t.store.journal.NewID()
	if err != nil {
		return nil, err
	}
	n := &node{Node: journal.Node{
		ID: NodeID(id), Mode: spec.Mode, UID: x.op.UID, GID: x.op.GID, Rdev: spec.Rdev,
		Target: spec.Target, Size: int64(len(spec.Target)), Atime: x.now, Mtime: x.now, Ctime: x.now,
	}, logged: sinceStart()}
	if parent.Mode&syscall.S_ISGID != 0 {
		n.GID = parent.GID
	}
	if n.isDir() {
		n.Mode |= parent.Mode & syscall.S_ISGID
		n.Size, n.Nlink = DirSize, 1 // for "."
	}
	x.nodes = append(x.nodes, n)
	return n, nil
}

// attach and detach keep the link counts and lists of an edited node and its
// directory, which they return. The entry is the caller's to set.
func (x *txn) attach(n *node, l Link) (*node, error) {
	parent, err := x.editDir(l.Parent)
	if err != nil {
		return nil, err
	}
	n.Links = append(slices.Clip(n.Links), l)
	if n.Nlink++; n.isDir() {
		parent.Nlink++
	}
	return parent, nil
}

func (x *txn) detach(n *node, l Link) (*node, error) {
	parent, err := x.editDir(l.Parent)
	if err != nil {
		return nil, err
	}
	n.Links = slices.DeleteFunc(slices.Clone(n.Links), func(have Link) bool { return have == l })
	if n.Nlink--; n.isDir() {
		parent.Nlink--
	}
	return parent, nil
}

// Remove takes away the name l: that of an empty directory if isDir, and
// otherwise that of anything else.
func (t *Tree) Remove(op *Op, l Link, isDir bool) error {
	return t.update(op, func(x *txn) error {
		if _, ok := x.done(l.Parent, l); ok {
			return nil
		}
		victim, err := t.lookup(l)
		if err != nil {
			return err
		}
		parent, err := x.unlink(victim.ID, l, isDir)
		if err != nil {
			return err
		}
		x.batch.Frees = true
		x.sign(parent, victim.ID, 0)
		x.log(Removed, l)
		return x.setEntry(l, 0)
	})
}

// unlink detaches a node for good, and orphans it if l was its last name.
func (x *txn) unlink(id NodeID, l Link, isDir bool) (parent *node, err error) {
	n, err := x.edit(id)
	switch {
	case err != nil:
		return nil, err
	case isDir && !n.isDir():
		return nil, syscall.ENOTDIR
	case !isDir && n.isDir():
		return nil, syscall.EISDIR
	case isDir:
		if d, err := x.t.dir(id); err != nil {
			return nil, err
		} else if !d.empty() {
			return nil, syscall.ENOTEMPTY
		}
	}
	if parent, err = x.detach(n, l); err != nil || len(n.Links) > 0 {
		return parent, err
	}
	n.Nlink = 0
	return parent, x.setEntry(orphanLink(id), id)
}
