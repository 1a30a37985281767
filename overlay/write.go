package overlay

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
)

// Write stores p in a file at off. A repeat writes the same bytes to the same
// place, since the kernel gives even an append its offset.
func (t *Tree) Write(op *Op, id NodeID, p []byte, off int64, dropSetID bool) error {
	op.Bytes = &Range{off, int64(len(p))}
	return t.changeContents(op, id, contentChange{
		needs:  int64(len(p)),
		apply:  func(f *file) error { return writeAll(f.fd, p, off) },
		resize: func(size int64) int64 { return max(size, off+int64(len(p))) },
		attrs:  Attrs{DropSetID: dropSetID},
	})
}

// Allocate is fallocate, with the modes that FUSE passes on.
func (t *Tree) Allocate(op *Op, id NodeID, mode uint32, r Range) error {
	op.Bytes = &r
	c := contentChange{
		needs: r.Length,
		apply: func(f *file) error {
			return os.NewSyscallError("fallocate", unix.Fallocate(f.fd, mode, r.Offset, r.Length))
		},
		resize: func(size int64) int64 { return max(size, r.Offset+r.Length) },
	}
	if mode&unix.FALLOC_FL_KEEP_SIZE != 0 {
		c.resize = func(size int64) int64 { return size }
	}
	if mode&unix.FALLOC_FL_PUNCH_HOLE != 0 {
		c.needs = 0
	}
	return t.changeContents(op, id, c)
}

func (t *Tree) truncate(op *Op, id NodeID, a Attrs) error {
	op.Bytes = &Range{Offset: *a.Size}
	return t.changeContents(op, id, contentChange{resize: func(int64) int64 { return *a.Size }, attrs: a})
}

// A contentChange is a change to a file's bytes.
type contentChange struct {
	needs  int64                  // bytes of disk
	resize func(size int64) int64 // from the old size to the new
	apply  func(*file) error      // nil if resizing is all
	attrs  Attrs
}

func (t *Tree) changeContents(op *Op, id NodeID, c contentChange) error {
	t.writers.RLock()
	defer t.writers.RUnlock()
	defer t.contents.lock(id)()

	old, err := t.lockedNode(id)
	switch {
	case err != nil:
		return err
	case old.isGitFile(), old.pointsAtGitDir() && (c.apply != nil || c.resize(0) != 0): // a submodule's can be emptied
		return syscall.EPERM
	case !old.isFile():
		return syscall.EINVAL
	}
	size := c.resize(old.Size)
	if c.apply == nil && size == 0 && !t.owns(old) {
		return t.recordContents(op, id, journal.DataNone, size, &c)
	}
	f, err := t.ownFile(old, min(size, old.Size), c.needs)
	if err != nil {
		return err
	}
	defer f.release()
	f.exact = false // until the record agrees with the file again
	if c.apply != nil {
		err = c.apply(f)
	} else if size > old.Size {
		err = f.truncate(size)
	}
	if err == nil {
		err = t.recordContents(op, id, journal.DataOwn, size, &c)
	}
	if err == nil && size < old.Size {
		err = f.truncate(size)
	}
	if f.exact = err == nil; f.exact {
		t.top().bytes.Add(size - t.ownedSize(old))
	}
	return err
}

func (t *Tree) recordContents(op *Op, id NodeID, data journal.Data, size int64, c *contentChange) error {
	return t.update(op, func(x *txn) error {
		n, err := x.edit(id)
		if err != nil {
			return err
		}
		x.batch.Frees = true // the bytes were admitted, and are already there
		n.Data, n.home, n.base, n.Size, n.Mtime = data, t.top().id, nil, size, x.now
		n.dropPrivileges(false)
		c.attrs.applyTo(n)
		x.logChange(n)
		return nil
	})
}

// owns reports whether a node's contents are in the top layer. Holding
// t.writers is enough.
func (t *Tree) owns(n *node) bool { return n.Data == journal.DataOwn && n.home == t.top().id }

func (t *Tree) ownedSize(n *node) int64 {
	if n != nil && t.owns(n) {
		return n.Size
	}
	return 0
}

// ownFile returns a node's content file in the top layer, with no stray tail
// and with room for more bytes. A copy-up takes only the first keep bytes.
func (t *Tree) ownFile(n *node, keep, more int64) (*file, error) {
	if !t.owns(n) {
		return t.copyUp(n, keep, more)
	}
	if more > 0 {
		if err := t.store.room(more); err != nil {
			return nil, err
		}
	}
	f, err := t.store.files.get(n.content())
	if err == nil && !f.exact {
		if err = f.truncate(n.Size); err != nil {
			f.release()
		}
	}
	return f, err
}

func (f *file) truncate(size int64) error {
	return os.NewSyscallError("ftruncate", unix.Ftruncate(f.fd, size))
}

func writeAll(fd int, p []byte, off int64) error {
	for len(p) > 0 {
		n, err := unix.Pwrite(fd, p, off)
		if err != nil {
			return os.NewSyscallError("pwrite", err)
		}
		p, off = p[n:], off+int64(n)
	}
	return nil
}
