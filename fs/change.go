package fs

import (
	"syscall"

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
