// Package doctor checks that a machine has what wtfs needs, and says how to get
// what it lacks. It changes nothing, and starts no daemon.
package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// A Status is how a check came out.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // wtfs works, short of something
	Failed  Status = "failed"  // a command will not work
)

// A Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A machine is what is examined.
type machine struct {
	root       string // where /dev, /etc and /proc are
	privileged bool
	stateDisk  string // a directory on the disk that sandboxes are stored on

	allowOther, confine bool // the repository's settings
}

// Examine checks this machine, for the repository that dir is in if there is one.
func Examine(dir string) []Check {
	m := machine{root: "/", privileged: os.Geteuid() == 0, stateDisk: cmp.Or(dir, "."), confine: true}
	if place, err := gitwt.Locate(m.stateDisk); err == nil {
		m.stateDisk = place.CommonDir
		// A config that git cannot read is reported by every other command.
		config, _ := gitwt.Git{}.With("--git-dir", place.CommonDir).Config()
		m.allowOther, _ = config.OnlyLocal().Bool("wtfs.allowother", false)
		m.confine, _ = config.OnlyLocal().Bool("wtfs.confine", true)
	}
	conf := parseFuseConf(m.read("etc/fuse.conf"))
	return []Check{
		m.device(), m.fusermount(), m.userAllowOther(conf), m.mountMax(conf, fuseMounts()),
		m.namespaces(tryNamespaces()), m.mountAPI(tryMountAPI()), m.resend(), checkGit(), m.disk(),
	}
}

// read returns a file's text, or "" if it cannot be read.
func (m machine) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.root, name))
	return string(text)
}

func (m machine) sysctl(name string) string {
	return strings.TrimSpace(m.read("proc/sys/" + strings.ReplaceAll(name, ".", "/")))
}

// atLeast reports whether a version starts with numbers no lower than major.minor.
func atLeast(version string, major, minor int) bool {
	have := make([]int, 2)
	_, _ = fmt.Sscanf(version, "%d.%d", &have[0], &have[1]) // one that does not parse is too low
	return slices.Compare(have, []int{major, minor}) >= 0
}

func checkGit() Check {
	const name, fix = "git", "install git 2.39 or later"
	said, err := gitwt.Git{}.Line("version")
	if err != nil {
		return Check{name, Failed, err.Error(), fix}
	}
	if !atLeast(strings.TrimPrefix(said, "git version "), 2, 39) {
		return Check{name, Failed, said + " is too old", fix}
	}
	return Check{name, OK, said, ""}
}

// tryNamespaces makes the namespaces that 'wtfs run' does, and uses a privilege
// in them: AppArmor lets a user namespace be made, and denies what it is for.
func tryNamespaces() error {
	cmd := exec.Command("/bin/sh", "-c", ":")
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, Unshareflags: unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
	}
	err := cmd.Run()
	if failure := new(fs.PathError); errors.As(err, &failure) {
		return failure.Err // the shell is beside the point
	}
	return err
}

func (m machine) namespaces(tried error) Check {
	const name = "user namespaces"
	if tried == nil {
		return Check{name, OK, "'wtfs run' can confine", ""}
	}
	fix := "allow them in this container or security policy"
	switch {
	case m.sysctl("user.max_user_namespaces") == "0" || errors.Is(tried, unix.ENOSPC):
		fix = "as root: sysctl user.max_user_namespaces=65536"
	case m.sysctl("kernel.unprivileged_userns_clone") == "0":
		fix = "as root: sysctl kernel.unprivileged_userns_clone=1"
	case m.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		fix = "install the .deb, which has an AppArmor profile for wtfs, or run scripts/install as root"
	}
	return m.withoutConfinement(name, "they cannot be made: "+tried.Error(), fix)
}

func (m machine) withoutConfinement(name, detail, fix string) Check {
	if !m.confine {
		return Check{name, Warning, detail + "; wtfs.confine is false, so 'wtfs run' does without", fix}
	}
	return Check{name, Failed, detail, fix + "; or leave the main checkout unprotected: git config wtfs.confine false"}
}

// tryMountAPI calls mount_setattr(2), the newest call that confinement needs, on
// no mount. A kernel that has it finds fault with the arguments or the caller.
func tryMountAPI() error {
	return unix.MountSetattr(-1, "", unix.AT_EMPTY_PATH, &unix.MountAttr{})
}

func (m machine) mountAPI(tried error) Check {
	const name = "mount API"
	if errors.Is(tried, unix.ENOSYS) {
		return m.withoutConfinement(name, "mount_setattr(2) is missing, and 'wtfs run' needs it", "run Linux 5.12 or later")
	}
	return Check{name, OK, "the kernel has mount_setattr(2)", ""}
}

func (m machine) resend() Check {
	const name = "FUSE resend"
	release := m.sysctl("kernel.osrelease")
	if !atLeast(release, 6, 9) {
		return Check{name, Warning, "Linux " + release + " cannot resend requests, so open files may not outlive a daemon that is killed", "run Linux 6.9 or later"}
	}
	return Check{name, OK, "Linux " + release + " lets mounts outlive a daemon that is killed", ""}
}

// Below lowDisk, removed sandboxes are purged early. Below fullDisk there is no
// room for the journal's floor and reserve.
const (
	lowDisk  = 1 << 30
	fullDisk = 48 << 20
)

func (m machine) disk() Check {
	var st unix.Statfs_t
	if err := unix.Statfs(m.stateDisk, &st); err != nil {
		return Check{"disk space", Failed, m.stateDisk + ": " + err.Error(), "run this in a directory that exists"}
	}
	return m.freeSpace(st.Bavail * uint64(st.Bsize))
}

func (m machine) freeSpace(free uint64) Check {
	c := Check{"disk space", OK, humanize.IBytes(free) + " free at " + m.stateDisk, ""}
	if free < lowDisk {
		c.Status, c.Fix = Warning, "free some; 'wtfs prune' and 'wtfs rm --purge NAME' give back what sandboxes use"
	}
	if free < fullDisk {
		c.Status = Failed
	}
	return c
}
