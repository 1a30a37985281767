package overlay

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
)

// copyUp makes a content file in the top layer with the first keep bytes of n.
// No record points at it yet; a kill here leaves a file that the next copy-up
// replaces.
func (t *Tree) copyUp(n *node, keep, more int64) (*file, error) {
	if err := t.store.room(more); err != nil {
		return nil, err
	}
	name := journal.Content{Layer: t.top().id, Node: n.ID}
	f, err := t.store.files.create(name)
	if err != nil || keep == 0 {
		return f, err
	}
	if err = t.copyContents(f, n, keep); err == nil {
		err = t.store.files.sync(name, f)
	}
	if err != nil {
		f.release()
		return nil, errors.Join(err, t.store.files.remove(name))
	}
	return f, nil
}

func (t *Tree) copyContents(to *file, n *node, size int64) error {
	if n.Data == journal.DataBase {
		return t.copyFromBase(to, n, size)
	}
	from, err := t.store.files.get(n.content())
	if err != nil {
		return err
	}
	defer from.release()
	return t.store.copyFile(to, from.fd, size)
}

const copyChunk = 1 << 20

func (t *Tree) copyFromBase(to *file, n *node, size int64) error {
	buf := make([]byte, min(size, copyChunk))
	for off := int64(0); off < size; off += copyChunk {
		chunk := buf[:min(size-off, copyChunk)]
		if err := errors.Join(t.store.room(size-off), t.readAll(n, chunk, off)); err != nil {
			return err
		}
		if err := writeAll(to.fd, chunk, off); err != nil {
			return err
		}
	}
	return nil
}

// copyFile copies the first size bytes of from, keeping its holes. The kernel
// shares the blocks on filesystems that can.
func (s *Store) copyFile(to *file, from int, size int64) error {
	for off := int64(0); off < size; {
		start, err := unix.Seek(from, off, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			break
		}
		if err == nil {
			off, err = unix.Seek(from, start, unix.SEEK_HOLE)
		}
		if err != nil {
			return os.NewSyscallError("lseek", err)
		}
		if err := s.copyExtent(to.fd, from, start, min(off, size)); err != nil {
			return err
		}
	}
	return to.truncate(size)
}

func (s *Store) copyExtent(to, from int, start, end int64) error {
	if err := s.room(end - start); err != nil {
		return err
	}
	for out := start; start < end; {
		n, err := unix.CopyFileRange(from, &start, to, &out, int(min(end-start, 64*copyChunk)), 0)
		if n == 0 || err != nil {
			return os.NewSyscallError("copy_file_range", err)
		}
	}
	return nil
}
