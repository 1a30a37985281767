package fs

import (
	"context"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

// Write writes to a file.
func (v *View) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	id, direct := overlay.NodeID(in.NodeId), in.Fh&directHandle != 0
	before, err := v.tree.Stat(id)
	if err != nil {
		return 0, v.status(err)
	}
	if in.Offset+uint64(in.Size) > uint64(before.Size) && v.group.takesChanges(v) {
		v.group.growing.hide(id, uint64(before.Size))
		defer v.group.growing.reveal(id)
	}
	if !direct {
		v.notePages(id)
	}
	status := v.monitored(change{InHeader: &in.InHeader, operation: "write", open: true}, func(op *overlay.Op) error {
		return v.tree.Write(op, id, data, int64(in.Offset), in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0)
	})
	switch {
	case !status.Ok():
		v.dropUnwritten(in)
	case direct:
		status = v.finishDirect(in, before)
	}
	return uint32(len(data)), status
}

// Writev is what go-fuse tries first. Requests arrive in one piece.
func (v *View) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	return v.Write(cancel, in, data[0])
}

func written(in *fuse.WriteIn) overlay.Range {
	return overlay.Range{Offset: int64(in.Offset), Length: int64(in.Size)}
}

// dropWait is ample for an invalidation that is not waiting for our answer.
const dropWait = 100 * time.Millisecond

// dropUnwritten takes the bytes of a failed write out of the page cache. The
// kernel copies them there before it asks, and Linux 7.3 was seen to go on
// serving them. A page that stays locked until the answer was never valid, and
// is the last, so it need not be waited for.
func (v *View) dropUnwritten(in *fuse.WriteIn) {
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		return // they were stored through a mapping, and fsync reports the failure
	}
	ctx, cancel := context.WithTimeout(v.conn.serving, dropWait)
	defer cancel()
	v.drop(ctx, overlay.NodeID(in.NodeId), written(in))
}

// growth has the old sizes of the files that a write is making longer. They are
// what stat shows until the write's invalidations are done. A kernel that heard
// the new size sooner would serve the zeros at the end of its last page, and
// tail -f would print them.
type growth struct {
	mu    sync.Mutex // a leaf
	sizes map[overlay.NodeID]uint64
}

func (g *growth) hide(id overlay.NodeID, size uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.sizes == nil {
		g.sizes = map[overlay.NodeID]uint64{}
	}
	g.sizes[id] = size
}

func (g *growth) reveal(id overlay.NodeID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.sizes, id)
}

func (g *growth) oldSize(id overlay.NodeID) (size uint64, hidden bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	size, hidden = g.sizes[id]
	return size, hidden
}
