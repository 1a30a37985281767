package overlay

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
)

// An Importer writes files below Staging in bulk, straight to the journal. It
// checks nothing and is not atomic: its caller uses the stack only after Finish,
// and otherwise drops it. It is safe for concurrent use.
type Importer struct {
	store *Store
	top   journal.LayerID

	mu     sync.Mutex
	batch  journal.Batch
	copies map[NodeID]bool
}

// Import starts on a stack that was just made, and that no Tree has been opened on.
func (s *Store) Import(id StackID) (*Importer, error) {
	layers, err := s.stack(id)
	if err != nil {
		return nil, err
	}
	return &Importer{store: s, top: layers[len(layers)-1].id, copies: map[NodeID]bool{}}, nil
}

// OpenStaged opens a stack whose files are all below Staging.
func (s *Store) OpenStaged(id StackID) (*Tree, error) {
	return s.Open(id, Base{Root: new(manifest.Dir)})
}

// NewID returns the id for a new node.
func (im *Importer) NewID() (NodeID, error) {
	id, err := im.store.journal.NewID()
	return NodeID(id), err
}

// Copy makes the first size bytes of an open file the contents of a new node,
// in place of any earlier attempt.
func (im *Importer) Copy(id NodeID, from *os.File, size int64) error {
	name := journal.Content{Layer: im.top, Node: id}
	if size == 0 {
		return im.discard(name)
	}
	f, err := im.store.files.create(name)
	if err != nil {
		return err
	}
	defer f.release()
	im.mu.Lock()
	im.copies[id] = true
	im.mu.Unlock()
	err = im.store.copyFile(f, int(from.Fd()), size)
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		return im.copyAcross(f, from, size)
	}
	return err
}

func (im *Importer) discard(name journal.Content) error {
	im.mu.Lock()
	defer im.mu.Unlock()
	if !im.copies[name.Node] {
		return nil
	}
	delete(im.copies, name.Node)
	return im.store.files.remove(name)
}

// copyAcross is for a source on another filesystem, which copy_file_range refuses.
func (im *Importer) copyAcross(to *file, from *os.File, size int64) error {
	if err := im.store.room(size); err != nil {
		return err
	}
	buf := make([]byte, min(size, copyChunk))
	for off := int64(0); off < size; off += copyChunk {
		n, err := from.ReadAt(buf[:min(size-off, copyChunk)], off)
		if err == nil || errors.Is(err, io.EOF) {
			err = writeAll(to.fd, buf[:n], off)
		}
		if err != nil {
			return err
		}
	}
	return to.truncate(size)
}

// Put records a node under its one name, or Staging's own attributes.
func (im *Importer) Put(n journal.Node) error {
	if n.Data = journal.DataNone; n.Mode&syscall.S_IFMT == syscall.S_IFREG && n.Size > 0 {
		n.Data = journal.DataOwn
	}
	return im.write(func(b *journal.Batch) {
		b.PutNode(im.top, &n)
		for _, l := range n.Links {
			b.PutEntry(im.top, journal.Entry{Link: l, Node: n.ID, Position: uint64(n.ID)})
		}
	})
}

// Unlink takes away a name that a lower layer has.
func (im *Importer) Unlink(l Link) error {
	return im.write(func(b *journal.Batch) { b.PutEntry(im.top, journal.Entry{Link: l}) })
}

// Forget deletes a node that a lower layer has, so that Collect can free it.
func (im *Importer) Forget(id NodeID) error {
	return im.write(func(b *journal.Batch) { b.PutNode(im.top, &journal.Node{ID: id, Data: journal.DataGone}) })
}

func (im *Importer) write(add func(*journal.Batch)) error {
	im.mu.Lock()
	defer im.mu.Unlock()
	add(&im.batch)
	return im.store.journal.CommitIfFull(&im.batch)
}

// Flatten imports all that is below another tree's Staging, with the same ids.
// The contents are shared by hard links, so from must never be written again.
func (im *Importer) Flatten(from *Tree) error {
	from.mu.Lock()
	defer from.mu.Unlock()
	files := im.store.files
	staging, err := from.node(Staging)
	if err != nil {
		return err
	}
	if err = errors.Join(im.Put(staging.Node), os.MkdirAll(files.layerDir(im.top), 0o700)); err != nil {
		return err
	}
	walked := from.walk(Staging, "", func(_ string, n *node) bool {
		if err = im.Put(n.Node); err == nil && n.Data == journal.DataOwn {
			im.copies[n.ID] = true
			err = os.Link(files.path(n.content()), files.path(journal.Content{Layer: im.top, Node: n.ID}))
		}
		return err == nil
	})
	return errors.Join(walked, err)
}

// maxSyncedSingly is how many files are worth an fsync each. For more, syncing
// the whole filesystem is quicker, though that waits for everybody's writes.
const maxSyncedSingly = 64

// Finish commits what is left, and makes the contents durable.
func (im *Importer) Finish() error {
	if err := im.store.journal.Commit(&im.batch); err != nil {
		return err
	}
	files := im.store.files
	if len(im.copies) > maxSyncedSingly {
		dir, err := os.Open(files.dir)
		if err != nil {
			return err
		}
		return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))), dir.Close())
	}
	for id := range im.copies {
		name := journal.Content{Layer: im.top, Node: id}
		f, err := files.get(name)
		if err != nil {
			return err
		}
		err = files.sync(name, f)
		if f.release(); err != nil {
			return err
		}
	}
	return nil
}

// editsPerCommit keeps a transaction of the longest names within the journal's limit.
const editsPerCommit = 128

// Unstage moves entries of a directory below Staging to one that has none of
// their names. Unlike Rename it reports no change, and leaves the nodes' times
// alone, so it is for a tree that nobody has seen yet.
func (t *Tree) Unstage(from, to NodeID, names []string) error {
	return editEach(t, names, func(x *txn, name string) error {
		source, target := Link{Parent: from, Name: name}, Link{Parent: to, Name: name}
		was, err := t.lookup(source)
		if err != nil {
			return err
		}
		n, err := x.edit(was.ID)
		if err != nil {
			return err
		}
		n.Ctime = was.Ctime
		_, attached := x.attach(n, target)
		_, detached := x.detach(n, source)
		return errors.Join(attached, detached, x.setEntry(source, 0), x.setEntry(target, n.ID))
	})
}

// A Parent is a base directory that Unstage has moved entries into.
type Parent struct {
	ID   NodeID
	Deny uint32 // permissions to take from it
}

// Redate gives base directories back the times that the base has for them.
func (t *Tree) Redate(parents []Parent) error {
	return editEach(t, parents, func(x *txn, p Parent) error {
		n, err := x.edit(p.ID)
		if err == nil {
			n.Mode &^= p.Deny
			n.Atime, n.Mtime, n.Ctime = t.base.Time, t.base.Mtime(p.ID), t.base.Time
		}
		return err
	})
}

func editEach[T any](t *Tree, items []T, edit func(*txn, T) error) error {
	for chunk := range slices.Chunk(items, editsPerCommit) {
		err := t.update(new(Op), func(x *txn) error {
			for _, item := range chunk {
				if err := edit(x, item); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
