package fs

import (
	"fmt"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

// bypassCache has a file that is made as tar, cp and git make theirs, exclusively
// and for writing only, written past the page cache. Through the cache, the first
// write costs a GETXATTR and one that starts inside a page becomes two requests,
// yet the last page is not kept, so a small file's first reader needs its READ
// either way. Logs, which people read while they grow, are not made so.
func bypassCache(flags uint32, out *fuse.OpenOut) {
	const how = syscall.O_ACCMODE | syscall.O_EXCL | syscall.O_APPEND
	if flags&how == syscall.O_WRONLY|syscall.O_EXCL && directWritesAreCoherent() {
		out.Fh |= directHandle
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
}

// finishDirect does what fuse_direct_write_iter, unlike the cached path, leaves
// undone or does too late: it drops old pages only after it has raised the size,
// never looks at the mode again, and ignores O_DSYNC.
func (v *View) finishDirect(in *fuse.WriteIn, before overlay.Attr) fuse.Status {
	switch {
	case v.mayHavePages(before.ID):
		v.drop(v.conn.serving, before.ID, written(in))
	case before.Mode&(syscall.S_ISUID|syscall.S_ISGID) != 0:
		v.drop(v.conn.serving, before.ID, noPages)
	}
	if in.Flags&syscall.O_DSYNC != 0 {
		return v.status(v.tree.Sync(before.ID))
	}
	return fuse.OK
}

// directWritesAreCoherent reports whether the kernel flushes other openers' pages
// before such a write and drops them after it, which it does since Linux 6.19
// (commits 1ce120dcefc0 and b359af8275a9).
var directWritesAreCoherent = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name) // an unknown version counts as old
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 6 || major == 6 && minor >= 19
})
