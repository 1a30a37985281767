package overlay

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
)

// Read fills p from a file at off, and returns how many bytes there were.
func (t *Tree) Read(id NodeID, p []byte, off int64) (int, error) {
	n, err := t.lockedNode(id)
	if err != nil || off >= n.Size {
		return 0, err
	}
	p = p[:min(int64(len(p)), n.Size-off)]
	return len(p), t.readAll(n, p, off)
}

// readAll fills p, which lies within the node's size.
func (t *Tree) readAll(n *node, p []byte, off int64) error {
	if n.Data == journal.DataBase {
		return t.base.Files.ReadAt(n.base, p, off)
	}
	f, err := t.store.files.get(n.content())
	if err != nil {
		return err
	}
	defer f.release()
	for len(p) > 0 {
		got, err := unix.Pread(f.fd, p, off)
		if err != nil {
			return os.NewSyscallError("pread", err)
		}
		if got == 0 { // truncated since we looked
			clear(p)
			break
		}
		p, off = p[got:], off+int64(got)
	}
	return nil
}

// Readlink returns a symlink's target.
func (t *Tree) Readlink(id NodeID) ([]byte, error) {
	n, err := t.lockedNode(id)
	switch {
	case err != nil:
		return nil, err
	case n.Data != journal.DataBase:
		return []byte(n.Target), nil
	case n.Size >= unix.PathMax:
		return nil, syscall.ENAMETOOLONG
	}
	target := make([]byte, n.Size)
	return target, t.readAll(n, target, 0)
}

// NextExtent answers lseek's SEEK_DATA and SEEK_HOLE.
func (t *Tree) NextExtent(id NodeID, off int64, whence int) (int64, error) {
	n, err := t.lockedNode(id)
	switch {
	case err != nil:
		return 0, err
	case off < 0 || off >= n.Size:
		return 0, syscall.ENXIO
	case n.Data != journal.DataOwn && whence == unix.SEEK_DATA:
		return off, nil
	case n.Data != journal.DataOwn:
		return n.Size, nil
	}
	f, err := t.store.files.get(n.content())
	if err != nil {
		return 0, err
	}
	defer f.release()
	next, err := unix.Seek(f.fd, off, whence)
	if whence == unix.SEEK_DATA && (errors.Is(err, unix.ENXIO) || next >= n.Size) {
		return 0, syscall.ENXIO
	}
	return min(next, n.Size), os.NewSyscallError("lseek", err)
}

// maxDense is the size up to which a file is reported to have no holes, which
// spares nearly every stat a system call.
const maxDense = 1 << 20

// Blocks returns how many 512-byte blocks a node takes. cp and tar look for
// holes only in a file that has fewer than its size needs. A callback may call it.
func (t *Tree) Blocks(a Attr) uint64 {
	if a.Size > maxDense && a.Data == journal.DataOwn {
		var st unix.Stat_t
		if unix.Stat(t.store.files.path(journal.Content{Layer: a.home, Node: a.ID}), &st) == nil {
			return uint64(st.Blocks)
		}
	}
	return (uint64(a.Size) + 511) / 512
}
