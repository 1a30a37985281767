package fs

import (
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

func optional[T any](value T, present bool) *T {
	if !present {
		return nil
	}
	return &value
}

// SetAttr is chmod, chown, truncate and utimes.
func (v *View) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	a := overlay.Attrs{
		Perm:  optional(in.GetMode()),
		Size:  optional(int64(in.Size), in.Valid&fuse.FATTR_SIZE != 0),
		Atime: optional(in.GetATime()),
		Mtime: optional(in.GetMTime()),
		// A request that sets nothing is how the kernel passes on chown(-1, -1),
		// and its own removal of the bits before a write or fallocate.
		DropSetID: in.Valid&fuse.FATTR_KILL_SUIDGID != 0 || in.Valid&^fuse.FATTR_FH == 0,
	}
	// A container's users are not the host's: its files stay the owner's.
	if v.Kind != Container {
		a.UID, a.GID = optional(in.GetUID()), optional(in.GetGID())
	}
	status := v.monitored(change{InHeader: &in.InHeader, operation: attrOperation(in)}, func(op *overlay.Op) error {
		return v.tree.SetAttrs(op, overlay.NodeID(in.NodeId), a)
	})
	if !status.Ok() {
		return status
	}
	return v.stat(in.NodeId, out)
}

func attrOperation(in *fuse.SetAttrIn) string {
	switch {
	case in.Valid&fuse.FATTR_SIZE != 0:
		return "truncate"
	case in.Valid&(fuse.FATTR_UID|fuse.FATTR_GID) != 0:
		return "chown"
	case in.Valid&fuse.FATTR_MODE != 0:
		return "chmod"
	}
	return "utimes"
}

// GetXAttr returns an extended attribute.
func (v *View) GetXAttr(_ <-chan struct{}, h *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	if isAnswer(h.NodeId) {
		return 0, fuse.ENODATA
	}
	value, err := v.tree.Xattr(overlay.NodeID(h.NodeId), name)
	if err != nil {
		return 0, v.status(err)
	}
	return fit(dest, value)
}

// ListXAttr returns the names of a node's extended attributes.
func (v *View) ListXAttr(_ <-chan struct{}, h *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	a, err := v.tree.Stat(overlay.NodeID(h.NodeId))
	if err != nil {
		return 0, v.status(err)
	}
	var names strings.Builder
	for _, x := range a.Xattrs {
		if h.Uid == 0 || !strings.HasPrefix(x.Name, "trusted.") {
			names.WriteString(x.Name + "\x00")
		}
	}
	return fit(dest, names.String())
}

func fit(dest []byte, value string) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}

// SetXAttr sets an extended attribute.
func (v *View) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return v.change(change{InHeader: &in.InHeader, operation: "setxattr"}, func(op *overlay.Op) error {
		return v.tree.SetXattr(op, overlay.NodeID(in.NodeId), name, string(value), in.Flags)
	})
}

// RemoveXAttr removes an extended attribute.
func (v *View) RemoveXAttr(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return v.change(change{InHeader: h, operation: "removexattr"}, func(op *overlay.Op) error {
		return v.tree.RemoveXattr(op, overlay.NodeID(h.NodeId), name)
	})
}
