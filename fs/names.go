package fs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

// addName carries out a request that makes a name, and is answered with its node.
func (v *View) addName(c change, out *fuse.EntryOut, add func(*overlay.Op) error) fuse.Status {
	if isQuestion(c.link()) {
		return fuse.EPERM
	}
	return v.monitored(c, func(op *overlay.Op) error {
		op.Born = func(a overlay.Attr) { v.fillEntry(a, out) }
		return add(op)
	})
}

func (v *View) create(c change, spec overlay.Spec, out *fuse.EntryOut) fuse.Status {
	return v.addName(c, out, func(op *overlay.Op) error { return v.tree.Create(op, c.link(), spec) })
}

// Mknod makes a fifo, socket, device or file.
func (v *View) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return v.create(change{InHeader: &in.InHeader, operation: "mknod", name: name}, overlay.Spec{Mode: in.Mode, Rdev: in.Rdev}, out)
}

// Mkdir makes a directory.
func (v *View) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return v.create(change{InHeader: &in.InHeader, operation: "mkdir", name: name}, overlay.Spec{Mode: syscall.S_IFDIR | in.Mode&0o7777}, out)
}

// Symlink makes a symlink.
func (v *View) Symlink(_ <-chan struct{}, h *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return v.create(change{InHeader: h, operation: "symlink", name: name}, overlay.Spec{Mode: syscall.S_IFLNK | 0o777, Target: target}, out)
}

// Create makes and opens a file.
func (v *View) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	c := change{InHeader: &in.InHeader, operation: "create", name: name}
	status := v.create(c, overlay.Spec{Mode: syscall.S_IFREG | in.Mode&0o7777}, &out.EntryOut)
	if status.Ok() {
		v.opened(in.Flags, &out.OpenOut)
		bypassCache(in.Flags, &out.OpenOut)
	}
	return status
}

// Tmpfile makes and opens a file with no name.
func (v *View) Tmpfile(cancel <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	status := v.Create(cancel, in, "", out)
	out.Nlink = 1 // the kernel's d_tmpfile takes one off, and warns at zero
	return status
}

// Link makes a hard link.
func (v *View) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	c := change{InHeader: &in.InHeader, operation: "link", name: name}
	return v.addName(c, out, func(op *overlay.Op) error { return v.tree.Link(op, c.link(), overlay.NodeID(in.Oldnodeid)) })
}

// Unlink removes a name.
func (v *View) Unlink(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	c := change{InHeader: h, operation: "unlink", name: name}
	return v.monitored(c, func(op *overlay.Op) error { return v.tree.Remove(op, c.link(), false) })
}

// Rmdir removes an empty directory.
func (v *View) Rmdir(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	c := change{InHeader: h, operation: "rmdir", name: name}
	return v.monitored(c, func(op *overlay.Op) error { return v.tree.Remove(op, c.link(), true) })
}

// Rename is renameat2.
func (v *View) Rename(_ <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	c := change{InHeader: &in.InHeader, operation: "rename", name: from}
	target := link(in.Newdir, to)
	if isQuestion(target) {
		return fuse.EPERM
	}
	return v.monitored(c, func(op *overlay.Op) error {
		err := v.tree.Rename(op, c.link(), target, in.Flags)
		if err == nil && in.NodeId != in.Newdir {
			v.relist(target)
			if in.Flags&unix.RENAME_EXCHANGE != 0 {
				v.relist(c.link())
			}
		}
		return err
	})
}

// relist drops the cached listings of a directory that has moved to l, which the
// kernel would keep with the old parent's number for "..". Dropping pages takes
// none of the locks that the rename holds.
func (v *View) relist(l overlay.Link) {
	if a, err := v.tree.Resolve(l.Parent, l.Name); err == nil && a.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		v.group.Invalidate(&overlay.Op{Nodes: []overlay.NodeID{a.ID}})
	}
}
