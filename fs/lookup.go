package fs

import (
	"errors"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

// forever is a cache timeout, in seconds.
const forever = 10 * 365 * 24 * 60 * 60

// fillAttr returns for how long the kernel may keep the attributes and the name.
func (v *View) fillAttr(a overlay.Attr, out *fuse.Attr) (valid uint64) {
	size, blocks, valid := uint64(a.Size), v.tree.Blocks(a), uint64(forever)
	if a.GitFile {
		size, blocks, valid = uint64(len(v.gitFile(a))), 1, 0
	} else if old, hidden := v.group.growing.oldSize(a.ID); hidden {
		size, valid = min(size, old), 0
	}
	*out = fuse.Attr{
		Ino: uint64(a.ID), Size: size, Blocks: blocks, Blksize: 4096,
		Mode: a.Mode, Nlink: a.Nlink, Rdev: a.Rdev, Owner: fuse.Owner{Uid: a.UID, Gid: a.GID},
	}
	out.SetTimes(&a.Atime, &a.Mtime, &a.Ctime)
	return valid
}

// fillEntry hands the kernel a reference to a node.
func (v *View) fillEntry(a overlay.Attr, out *fuse.EntryOut) {
	v.remember(a.ID)
	out.NodeId, out.Generation = uint64(a.ID), v.tree.Generation(a.ID)
	out.EntryValid = v.fillAttr(a, &out.Attr)
	out.AttrValid = out.EntryValid
}

// Lookup finds a name, or lets the kernel remember its absence.
func (v *View) Lookup(_ <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if isQuestion(link(h.NodeId, name)) {
		return v.ask(name, out)
	}
	if overlay.NodeID(h.NodeId) == overlay.Root && name == ".git" {
		v.group.host.GitStarting(v.Kind, int(h.Pid))
	}
	err := v.tree.Lookup(overlay.NodeID(h.NodeId), name, func(a overlay.Attr) { v.fillEntry(a, out) })
	if errors.Is(err, syscall.ENOENT) {
		out.EntryValid = forever
		return fuse.OK
	}
	return v.status(err)
}

// GetAttr is stat.
func (v *View) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if isAnswer(in.NodeId) {
		return v.statAnswer(in.NodeId, &out.Attr)
	}
	return v.stat(in.NodeId, out)
}

func (v *View) stat(id uint64, out *fuse.AttrOut) fuse.Status {
	a, err := v.tree.Stat(overlay.NodeID(id))
	if err == nil {
		out.AttrValid = v.fillAttr(a, &out.Attr)
	}
	return v.status(err)
}

// OpenDir declines, after which the kernel caches listings and stops asking.
func (v *View) OpenDir(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.ENOSYS }

// ReadDirPlus lists a directory with its attributes, sparing a lookup for each
// name. The kernel never sends the plain READDIR once this is negotiated.
func (v *View) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return v.status(v.tree.List(overlay.NodeID(in.NodeId), in.Offset, func(name string, position uint64, a overlay.Attr) bool {
		entry := out.AddDirLookupEntry(fuse.DirEntry{Name: name, Ino: uint64(a.ID), Mode: a.Mode, Off: position})
		if entry != nil && name != "." && name != ".." {
			v.fillEntry(a, entry)
		}
		return entry != nil
	}))
}

// Readlink returns a symlink's target.
func (v *View) Readlink(_ <-chan struct{}, h *fuse.InHeader) ([]byte, fuse.Status) {
	target, err := v.tree.Readlink(overlay.NodeID(h.NodeId))
	return target, v.status(err)
}

// StatFs describes the disk that changes go to.
func (v *View) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	st, err := v.tree.Statfs()
	out.FromStatfsT(&st)
	out.NameLen = overlay.MaxName
	return v.status(err)
}
