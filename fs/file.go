package fs

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

// A handle is only these flags.
const (
	writingHandle = 1 << iota // a public view counted it as open for writing
	directHandle              // see bypassCache
)

func writes(flags uint32) bool {
	return flags&syscall.O_ACCMODE != syscall.O_RDONLY || flags&syscall.O_TRUNC != 0
}

// Open refuses those who may not write, which is the last chance to: stores
// through a shared mapping reach the page cache without a request.
func (v *View) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if v.Kind != Public {
		return fuse.ENOSYS
	}
	if !writes(in.Flags) {
		v.opened(in.Flags, out)
		if a, err := v.tree.Stat(overlay.NodeID(in.NodeId)); err == nil && a.GitFile {
			out.OpenFlags |= fuse.FOPEN_DIRECT_IO // its text changes with the hold
		}
		return fuse.OK
	}
	return v.change(change{InHeader: &in.InHeader, operation: "open"}, func(*overlay.Op) error {
		v.opened(in.Flags, out)
		return nil
	})
}

func (v *View) opened(flags uint32, out *fuse.OpenOut) {
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	if !writes(flags) {
		out.OpenFlags |= fuse.FOPEN_NOFLUSH
	} else if v.Kind == Public {
		out.Fh = writingHandle
		v.writers.Add(1)
	}
}

// Release is the last close or munmap of an open file.
func (v *View) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	if in.Fh&writingHandle != 0 {
		v.writers.Add(-1)
	}
}

// Flush declines, since writes are never held back, and the kernel stops asking.
func (v *View) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

// Read reads from a file.
func (v *View) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	if isAnswer(in.NodeId) {
		text, status := v.answers.get(in.NodeId)
		return readText(text, in), status
	}
	id := overlay.NodeID(in.NodeId)
	if a, err := v.tree.Stat(id); err == nil && a.GitFile {
		return readText(v.gitFile(a), in), fuse.OK
	}
	v.notePages(id)
	n, err := v.tree.Read(id, buf, int64(in.Offset))
	return fuse.ReadResultData(buf[:n]), v.status(err)
}

func readText(text []byte, in *fuse.ReadIn) fuse.ReadResult {
	text = text[min(in.Offset, uint64(len(text))):]
	return fuse.ReadResultData(text[:min(int(in.Size), len(text))])
}

// Fallocate allocates, zeroes or punches a range of a file.
func (v *View) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return v.monitored(change{InHeader: &in.InHeader, operation: "fallocate", open: true}, func(op *overlay.Op) error {
		return v.tree.Allocate(op, overlay.NodeID(in.NodeId), in.Mode, overlay.Range{Offset: int64(in.Offset), Length: int64(in.Length)})
	})
}

// Lseek finds data and holes.
func (v *View) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	id, off := overlay.NodeID(in.NodeId), int64(in.Offset)
	if a, err := v.tree.Stat(id); isAnswer(in.NodeId) || err == nil && a.GitFile {
		return fuse.EINVAL // as from a filesystem without holes; ENOSYS would stick
	}
	next, err := v.tree.NextExtent(id, off, int(in.Whence))
	out.Offset = uint64(next)
	return v.status(err)
}

// Fsync is a barrier for the file's contents and for the whole journal.
func (v *View) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return v.status(v.tree.Sync(overlay.NodeID(in.NodeId)))
}

// FsyncDir is a barrier for the whole journal.
func (v *View) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return v.Fsync(cancel, in)
}
