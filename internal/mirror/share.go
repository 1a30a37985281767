package mirror

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openToAll is the default ACL "u::rwx,g::rwx,o::rwx", as in linux/posix_acl_xattr.h.
// Where a directory has a default ACL, the creator's umask does not apply.
const openToAll = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x04\x00\x07\x00\xff\xff\xff\xff" + "\x20\x00\x07\x00\xff\xff\xff\xff"

// Share gives everybody who can reach d the owner's rights to all that is in
// it, and to all that anybody makes there later. Those files would otherwise
// belong to users whom not even d's owner can override.
func (d Dir) Share() error {
	d.share(".")
	return d.Walk(".", func(name string, e fs.DirEntry) (bool, error) {
		if e.IsDir() || e.Type().IsRegular() {
			d.share(name)
		}
		return true, nil
	})
}

// share fails on what another user has made, which is shared already.
func (d Dir) share(name string) {
	f, err := d.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && f.Chmod(info.Mode().Perm()>>6*0o111) == nil && info.IsDir() {
		_ = unix.Fsetxattr(int(f.Fd()), "system.posix_acl_default", []byte(openToAll), 0) // without ACLs, git's core.sharedRepository does most of it
	}
}
