package overlay

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
)

// Attrs are attributes to change. Nil ones stay as they are.
type Attrs struct {
	Perm         *uint32
	UID, GID     *uint32
	Size         *int64
	Atime, Mtime *time.Time

	// DropSetID says that the caller has no right to keep setuid and setgid.
	DropSetID bool
}

// SetAttrs changes a node's attributes.
func (t *Tree) SetAttrs(op *Op, id NodeID, a Attrs) error {
	if a.Size != nil {
		return t.truncate(op, id, a)
	}
	return t.update(op, func(x *txn) error {
		n, err := x.edit(id)
		if err != nil {
			return err
		}
		a.applyTo(n)
		x.logChange(n)
		return nil
	})
}

func (a *Attrs) applyTo(n *node) {
	if a.Size != nil || a.UID != nil || a.GID != nil || a.DropSetID {
		n.dropPrivileges(a.DropSetID)
	}
	if a.Perm != nil {
		n.Mode = n.Mode&syscall.S_IFMT | *a.Perm&0o7777
	}
	setIf(&n.UID, a.UID)
	setIf(&n.GID, a.GID)
	setIf(&n.Atime, a.Atime)
	setIf(&n.Mtime, a.Mtime)
}

func setIf[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// dropPrivileges does what the kernel leaves to a filesystem that declares
// FUSE_HANDLE_KILLPRIV_V2, on a write, truncate or chown.
func (n *node) dropPrivileges(setID bool) {
	if n.isDir() {
		return
	}
	if i := n.xattr("security.capability"); i >= 0 {
		n.Xattrs = slices.Delete(slices.Clone(n.Xattrs), i, i+1)
	}
	if setID {
		n.Mode &^= syscall.S_ISUID
		if n.Mode&syscall.S_IXGRP != 0 {
			n.Mode &^= syscall.S_ISGID
		}
	}
}

// MaxXattrBytes bounds the names and values of one node's extended attributes.
const MaxXattrBytes = 128 << 10

func (n *node) xattr(name string) int {
	return slices.IndexFunc(n.Xattrs, func(x journal.Xattr) bool { return x.Name == name })
}

// checkXattr refuses the system namespace, which holds ACLs. Storing one that
// nothing enforces would be worse, and cp and tar fall back on chmod.
func checkXattr(name string) error {
	for _, namespace := range [...]string{"user.", "trusted.", "security."} {
		if name == namespace {
			return syscall.EINVAL
		}
		if strings.HasPrefix(name, namespace) {
			return nil
		}
	}
	return syscall.EOPNOTSUPP
}

// Xattr returns the value of an extended attribute.
func (t *Tree) Xattr(id NodeID, name string) (string, error) {
	if err := checkXattr(name); err != nil {
		return "", err
	}
	n, err := t.lockedNode(id)
	if err != nil {
		return "", err
	}
	if i := n.xattr(name); i >= 0 {
		return n.Xattrs[i].Value, nil
	}
	return "", syscall.ENODATA
}

// SetXattr sets an extended attribute. The flags are setxattr's.
func (t *Tree) SetXattr(op *Op, id NodeID, name, value string, flags uint32) error {
	return t.replaceXattr(op, id, name, flags, journal.Xattr{Name: name, Value: value})
}

// RemoveXattr removes an extended attribute.
func (t *Tree) RemoveXattr(op *Op, id NodeID, name string) error {
	return t.replaceXattr(op, id, name, unix.XATTR_REPLACE)
}

func (t *Tree) replaceXattr(op *Op, id NodeID, name string, flags uint32, with ...journal.Xattr) error {
	if err := checkXattr(name); err != nil {
		return err
	}
	return t.update(op, func(x *txn) error {
		if _, ok := x.done(id); ok {
			return nil
		}
		n, err := x.edit(id)
		if err != nil {
			return err
		}
		switch i := n.xattr(name); {
		case i >= 0 && flags&unix.XATTR_CREATE != 0:
			return syscall.EEXIST
		case i >= 0:
			n.Xattrs = slices.Replace(slices.Clone(n.Xattrs), i, i+1, with...)
		case flags&unix.XATTR_REPLACE != 0:
			return syscall.ENODATA
		default:
			n.Xattrs = slices.Concat(n.Xattrs, with)
		}
		size := 0
		for _, a := range n.Xattrs {
			size += len(a.Name) + len(a.Value) + 8
		}
		if size > MaxXattrBytes {
			return syscall.ENOSPC
		}
		x.sign(n, 0, 0)
		return nil
	})
}
