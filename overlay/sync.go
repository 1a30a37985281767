package overlay

import (
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
)

// Sync returns when a node's contents, and every change so far to any name or
// attribute, would survive a power cut.
func (t *Tree) Sync(id NodeID) error {
	n, err := t.lockedNode(id)
	if err != nil {
		return err
	}
	if n.Data == journal.DataOwn {
		f, err := t.store.files.get(n.content())
		if err != nil {
			return err
		}
		defer f.release()
		if err := t.store.files.sync(n.content(), f); err != nil {
			return err
		}
	}
	return t.store.journal.Sync()
}

// startWriteback does for a file that was renamed over another what ext4's
// auto_da_alloc does: many editors save that way without fsync, and the old
// contents are about to be deleted.
func (t *Tree) startWriteback(n *node) {
	if n.Data != journal.DataOwn {
		return
	}
	if f, err := t.store.files.get(n.content()); err == nil {
		_ = unix.SyncFileRange(f.fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE) // a hint; only fsync promises
		f.release()
	}
}
