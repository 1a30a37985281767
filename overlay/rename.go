package overlay

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// Rename moves from to to. The flags are renameat2's: NOREPLACE or EXCHANGE.
// Moving a directory changes its own record only, whatever lies below it.
func (t *Tree) Rename(op *Op, from, to Link, flags uint32) error {
	if flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return syscall.EINVAL
	}
	var replacement *node
	err := t.update(op, func(x *txn) (err error) {
		if _, ok := x.done(from.Parent, from, to); !ok {
			replacement, err = x.rename(from, to, flags)
		}
		return err
	})
	if err == nil && replacement != nil {
		t.startWriteback(replacement)
	}
	return err
}

// rename returns the moved node if it has replaced another.
func (x *txn) rename(from, to Link, flags uint32) (replacement *node, err error) {
	source, err := x.t.lookup(from)
	if err != nil {
		return nil, err
	}
	target, err := x.t.lookup(to)
	if err != nil && (!errors.Is(err, syscall.ENOENT) || flags&unix.RENAME_EXCHANGE != 0) {
		return nil, err
	}
	var targetID, leftBehind NodeID
	if target != nil {
		targetID = target.ID
	}
	switch {
	case target == nil:
		err = nil
	case flags&unix.RENAME_NOREPLACE != 0:
		return nil, syscall.EEXIST
	case target.ID == source.ID:
		return nil, nil
	case flags&unix.RENAME_EXCHANGE != 0:
		leftBehind = target.ID
		_, err = x.move(target.ID, to, from)
	default:
		replacement = source
		_, err = x.unlink(target.ID, to, source.isDir())
	}
	if err != nil {
		return nil, err
	}
	parent, err := x.move(source.ID, from, to)
	if err != nil {
		return nil, err
	}
	x.sign(parent, source.ID, targetID)
	return replacement, errors.Join(x.setEntry(from, leftBehind), x.setEntry(to, source.ID))
}

// move changes one of a node's names, and returns the directory that it left.
func (x *txn) move(id NodeID, from, to Link) (*node, error) {
	n, err := x.edit(id)
	if err != nil {
		return nil, err
	}
	if n.isDir() && x.t.within(to.Parent, id) {
		return nil, syscall.EINVAL
	}
	x.logMove(n, from, to)
	if _, err := x.attach(n, to); err != nil {
		return nil, err
	}
	return x.detach(n, from)
}

// within reports whether the directory id is ancestor or lies below it.
func (t *Tree) within(id, ancestor NodeID) bool {
	for id != ancestor {
		n, err := t.node(id)
		if err != nil || len(n.Links) == 0 {
			return false
		}
		id = n.Links[0].Parent
	}
	return true
}
