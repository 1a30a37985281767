package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

func (m machine) device() Check {
	const name = "FUSE"
	f, err := os.OpenFile(filepath.Join(m.root, "dev/fuse"), os.O_RDWR, 0)
	switch {
	case err == nil:
		_ = f.Close()
		return Check{name, OK, "/dev/fuse opens", ""}
	case errors.Is(err, fs.ErrPermission):
		return Check{name, Failed, err.Error(), "as root: chmod 666 /dev/fuse; a container needs --device /dev/fuse"}
	}
	return Check{name, Failed, err.Error(), "as root: modprobe fuse; a container needs --device /dev/fuse --cap-add SYS_ADMIN"}
}

func (m machine) fusermount() Check {
	const name = "fusermount3"
	path, err := exec.LookPath(name)
	if err != nil {
		return Check{name, Failed, "it is not on PATH", "as root: apt-get install fuse3, or your system's fuse3 package"}
	}
	if m.privileged {
		return Check{name, OK, path, ""}
	}
	if !gainsPrivilege(path) {
		return Check{name, Failed, path + " is not setuid, so only root can mount", "as root: chmod u+s " + path}
	}
	// fusermount3 looks there for who owns a mount. The link is made at boot, so a
	// chroot lacks it.
	if _, err := os.Stat(filepath.Join(m.root, "etc/mtab")); err != nil {
		return Check{name, Failed, "/etc/mtab is missing, so only root can unmount", "as root: ln -sf /proc/self/mounts /etc/mtab"}
	}
	return Check{name, OK, path, ""}
}

// gainsPrivilege reports whether a program is setuid or has capabilities.
func gainsPrivilege(path string) bool {
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeSetuid != 0 {
		return true
	}
	_, err := unix.Getxattr(path, "security.capability", nil)
	return err == nil
}

// A fuseConf is /etc/fuse.conf, which binds every user but root.
type fuseConf struct {
	userAllowOther bool
	mountMax       int // -1 for none
}

// parseFuseConf reads text as fusermount3 does, which passes over a last line
// that has no newline.
func parseFuseConf(text string) fuseConf {
	conf := fuseConf{mountMax: 1000}
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		line, _, _ = strings.Cut(line, "#")
		switch key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) {
		case "user_allow_other":
			conf.userAllowOther = true
		case "mount_max":
			_, _ = fmt.Sscan(value, &conf.mountMax) // a bad value leaves the last
		}
	}
	return conf
}

func (m machine) userAllowOther(conf fuseConf) Check {
	const name, fix = "user_allow_other", "as root: echo user_allow_other >>/etc/fuse.conf"
	switch {
	case m.privileged:
		return Check{name, OK, "root does not need it", ""}
	case conf.userAllowOther:
		return Check{name, OK, "it is in /etc/fuse.conf", ""}
	case m.allowOther:
		return Check{name, Failed, "it is not in /etc/fuse.conf, and wtfs.allowOther is set", fix}
	}
	return Check{name, Warning, "it is not in /etc/fuse.conf; only containers and wtfs.allowOther need it", fix}
}

// fuseMounts counts what mount_max does: every user's, of every FUSE filesystem.
func fuseMounts() int {
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { // without /proc, none is known
		return m.FSType != "fuse" && !strings.HasPrefix(m.FSType, "fuse."), false
	})
	return len(mounts)
}

// spareMounts is room for a few sandboxes, each of which takes two while it is held.
const spareMounts = 20

func (m machine) mountMax(conf fuseConf, mounted int) Check {
	const name = "mount_max"
	if m.privileged || conf.mountMax == -1 {
		return Check{name, OK, fmt.Sprintf("%d FUSE mounts, and no limit", mounted), ""}
	}
	c := Check{name, OK, fmt.Sprintf("%d of %d FUSE mounts", mounted, conf.mountMax), ""}
	if conf.mountMax-mounted < spareMounts {
		c.Status, c.Fix = Warning, fmt.Sprintf("park sandboxes with 'wtfs unmount', or as root: echo 'mount_max = %d' >>/etc/fuse.conf", mounted+1000)
	}
	if mounted >= conf.mountMax {
		c.Status = Failed
	}
	return c
}
