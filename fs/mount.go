package fs

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Type is the filesystem type of a view in the mount table.
const Type = "fuse.wtfs"

// ErrAllowOther means that fusermount3 will not let other users into a mount.
var ErrAllowOther = errors.New("letting other users in needs the line 'user_allow_other' in /etc/fuse.conf; ask root to add it")

// ErrBusy means that a process is using a mount.
var ErrBusy = errors.New("the mount is in use")

// mount attaches a new FUSE connection at path and returns its descriptor.
func mount(path string, options []string) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "fusermount3"), os.NewFile(uintptr(pair[1]), "fusermount3")
	defer ours.Close()
	defer theirs.Close()

	cmd := exec.Command("fusermount3", "-o", strings.Join(options, ","), "--", path)
	cmd.Env, cmd.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{theirs}
	if err := fusermount(cmd); err != nil {
		return -1, fmt.Errorf("mount %s: %w", path, err)
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return -1, fmt.Errorf("mount %s: receive the connection: %w", path, err)
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return -1, fmt.Errorf("mount %s: fusermount3 sent no connection", path)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, fmt.Errorf("mount %s: %w", path, err)
	}
	return fds[0], nil
}

var doctorKnows = regexp.MustCompile(`/dev/fuse|fuse device|mount_max|/etc/mtab|Operation not permitted`)

// fusermount runs fusermount3, and says what to do about its common failures.
func fusermount(cmd *exec.Cmd) error {
	out, err := cmd.CombinedOutput()
	said := string(bytes.TrimSpace(out))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("fusermount3 is not installed; install the fuse3 package")
	case strings.Contains(said, "user_allow_other"):
		return ErrAllowOther
	case strings.Contains(said, "Device or resource busy"):
		return ErrBusy
	case doctorKnows.MatchString(said):
		return fmt.Errorf("%s; 'wtfs doctor' says how to fix it", said)
	}
	return fmt.Errorf("%s: %w", said, err)
}

// unmount detaches the mount at path; if lazy, even while it is in use.
func unmount(path string, lazy bool) error {
	flags := "-u"
	if lazy {
		flags = "-uz"
	}
	cmd := exec.Command("fusermount3", flags, "--", path)
	cmd.Env = []string{}
	done := make(chan error, 1)
	go func() { done <- fusermount(cmd) }()
	for {
		select {
		case err := <-done:
			if err != nil {
				return fmt.Errorf("unmount %s: %w", path, err)
			}
			return nil
		case <-time.After(5 * time.Millisecond):
			// Once the mount is detached, all that fusermount3 has left to do is to
			// free the kernel's caches, which for a large tree takes far longer.
			if !isMounted(path) {
				return nil
			}
		}
	}
}

// isMounted reports true if it cannot tell.
func isMounted(path string) bool {
	table, err := MountTable()
	return err != nil || slices.ContainsFunc(table, func(m Mounted) bool { return m.Path == path })
}

func escapeSource(source string) string {
	return strings.ReplaceAll(url.PathEscape(source), "%2F", "/")
}

// A Mounted is a view in the mount table, of any repository, alive or dead.
type Mounted struct {
	Path, Source string
	connection   int
}

// MountTable returns the views that are mounted. Reading it touches none of
// them, so it is safe when they are dead or hung.
func MountTable() ([]Mounted, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(Type))
	table := make([]Mounted, len(mounts))
	for i, m := range mounts {
		source, _ := url.PathUnescape(m.Source) // empty if it is not ours
		table[i] = Mounted{strings.TrimSuffix(m.Mountpoint, "//deleted"), source, m.Minor}
	}
	return table, err
}

// Clear ends and detaches a view that no process will serve again.
func (m Mounted) Clear() error {
	// Callers get ENOTCONN already, unless a killed thread that cannot exit
	// still has the connection open. Aborting frees it and them.
	_ = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", m.connection), []byte("1"), 0)
	// Where that filesystem is not mounted, root has another way.
	if unix.Unmount(m.Path, unix.MNT_FORCE|unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
		return nil
	}
	return unmount(m.Path, true)
}
