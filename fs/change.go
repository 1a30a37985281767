package fs

import (
	"syscall"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

// resent is the bit of a request's number that the kernel sets on resending it.
const resent = 1 << 63

// A change is a request that would alter the Tree. Every one goes through
// View.change, which is what makes a refusal cover them all.
type change struct {
	*fuse.InHeader
	operation string
	name      string // in the directory NodeId; empty if NodeId itself changes

	// open marks a change through a descriptor, whose opener was admitted. The
	// caller may be anybody that it was passed to, or the kernel's flusher.
	open bool
}

func (c change) link() overlay.Link { return link(c.NodeId, c.name) }

func link(parent uint64, name string) overlay.Link {
	return overlay.Link{Parent: overlay.NodeID(parent), Name: name}
}

// admit refuses and reports a change that the caller may not make.
func (v *View) admit(c change) fuse.Status {
	switch {
	case isAnswer(c.NodeId):
		return fuse.EPERM
	case !v.group.takesChanges(v) && v.Kind == Public:
		return v.refuse(c, syscall.EROFS, "the sandbox is held")
	case !v.group.takesChanges(v):
		return v.refuse(c, syscall.EROFS, "its hold has ended")
	case v.Kind == Public && !c.open:
		if reason := v.group.host.Forbid(int(c.Pid)); reason != "" {
			return v.refuse(c, syscall.EACCES, reason)
		}
	}
	return fuse.OK
}

func (v *View) refuse(c change, errno syscall.Errno, reason string) fuse.Status {
	v.group.host.Refused(Refusal{
		PID: int(c.Pid), UID: int(c.Uid), Operation: c.operation, Reason: reason,
		Path: v.tree.Path(overlay.NodeID(c.NodeId), c.name),
	})
	return fuse.Status(errno)
}

// change admits c, has apply carry it out, and invalidates the other views.
func (v *View) change(c change, apply func(*overlay.Op) error) fuse.Status {
	status := v.tryChange(c, apply)
	if !status.Ok() && c.Opcode == opWrite {
		v.dropUnwritten((*fuse.WriteIn)(unsafe.Pointer(c.InHeader))) // the header is its first field
	}
	return status
}

const (
	opWrite = 16

	// dropWait is ample for an invalidation that is not waiting for our answer.
	dropWait = 100 * time.Millisecond
)

// dropUnwritten takes the bytes of a failed write out of the page cache. The
// kernel copies them there before it asks, and Linux 7.3 was seen to go on
// serving them. A page that stays locked until the answer was never valid, and
// is the last, so it need not be waited for.
func (v *View) dropUnwritten(in *fuse.WriteIn) {
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		return // they were stored through a mapping, and fsync reports the failure
	}
	message := invalidateNode(overlay.NodeID(in.NodeId), overlay.Range{Offset: int64(in.Offset), Length: int64(in.Size)})
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = v.group.keeper.Write(v.Path, [][]byte{message}) // it fails only for a view that is going
	}()
	select {
	case <-done:
	case <-time.After(dropWait):
	}
}

func (v *View) tryChange(c change, apply func(*overlay.Op) error) fuse.Status {
	if status := v.admit(c); !status.Ok() {
		return status
	}
	g := v.group
	g.changing.RLock()
	defer g.changing.RUnlock()
	if !g.takesChanges(v) {
		return v.refuse(c, syscall.EROFS, "the sandbox changed hands")
	}
	op := overlay.Op{Request: c.Unique&^resent ^ v.Nonce, Repeat: c.Unique&resent != 0, UID: c.Uid, GID: c.Gid}
	if v.Kind == Container {
		op.UID, op.GID = v.tree.Base().UID, v.tree.Base().GID
	}
	err := apply(&op)
	g.invalidate(&op, v)
	return v.status(err)
}
