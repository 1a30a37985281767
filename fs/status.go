package fs

import (
	"errors"
	"log"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// status turns an error into an errno. A bare Errno is the Tree's answer to the
// caller. A wrapped one is about our own files, and means nothing to the caller
// unless it is about space.
func (v *View) status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if errno, bare := err.(syscall.Errno); bare { //nolint:errorlint // wrapping is the distinction
		return fuse.Status(errno)
	}
	for _, errno := range [...]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EOPNOTSUPP} {
		if errors.Is(err, errno) {
			return fuse.Status(errno)
		}
	}
	log.Printf("%s: %v", v.Path, err)
	return fuse.EIO
}
