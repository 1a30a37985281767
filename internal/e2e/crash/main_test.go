// Package crash_test kills the daemon, cuts the power, fills the disk and damages
// the journal, and checks what docs/durability.md promises for each.
package crash_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

// scripts/soak sets these.
var (
	kills = flag.Int("kills", 10, "how many times each kill test kills")
	seed  = flag.Uint64("seed", 1, "of the kill tests' operations")
	long  = flag.Bool("long", false, "run the tests of growth at full size")
)

func TestMain(m *testing.M) { rig.Main(m) }

func state(r *rig.Repo, elements ...string) string {
	return filepath.Join(r.Dir, ".git", api.StateDir, filepath.Join(elements...))
}

func signal(t testing.TB, pid int, s syscall.Signal) {
	t.Helper()
	rig.Must(t, syscall.Kill(pid, s))
}

// freeze returns when every thread of a process has stopped. The process is let
// go when the test ends.
func freeze(t testing.TB, pid int) {
	t.Helper()
	signal(t, pid, syscall.SIGSTOP)
	t.Cleanup(func() {
		if rig.Alive(pid) {
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may just have ended
		}
	})
	rig.Eventually(t, "a process to stop", func() bool { return strings.Trim(threadStates(pid), "T") == "" })
}

// threadStates returns the letter that ps would show for each thread.
func threadStates(pid int) (states string) {
	stats, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, name := range stats {
		if text, err := os.ReadFile(name); err == nil {
			states += string(text[strings.LastIndexByte(string(text), ')')+2])
		}
	}
	return states
}

// killServer returns when another has taken over.
func killServer(r *rig.Repo) {
	r.T.Helper()
	pid := r.Daemon().PID
	signal(r.T, pid, syscall.SIGKILL)
	awaitSuccessor(r, pid)
}

func awaitSuccessor(r *rig.Repo, pid int) {
	r.T.Helper()
	rig.Eventually(r.T, "the server to die", func() bool { return !rig.Alive(pid) })
	if now := r.Daemon(); !now.Running || now.PID == pid {
		r.T.Fatalf("after the death of %d the daemon is %+v", pid, now)
	}
}

// background starts a call that may block, and returns a function that waits for it.
func background(t testing.TB, call func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(time.Minute):
			t.Fatal("a call hangs")
			return nil
		}
	}
}

// A disk is a small ext4 that has a Repo's checkout on it.
type disk struct {
	r            *rig.Repo
	image, point string
	device       string
}

func onDisk(t *testing.T, megabytes int64) (*rig.Repo, *disk) {
	if os.Geteuid() != 0 {
		t.Skip("NOT TESTED: only root can mount a filesystem to fill or to cut off")
	}
	// The image outlasts the Repo, whose daemon must end before it is unmounted.
	dir, r := t.TempDir(), rig.Empty(t)
	d := &disk{r: r, image: dir + "/image", point: r.Base + "/disk"}
	rig.Must(t, errors.Join(os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, megabytes<<20), os.Mkdir(d.point, 0o755)))
	r.Run(dir, "mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-E", "lazy_itable_init=0", d.image)
	d.mount()
	t.Cleanup(func() {
		r.Try(r.Dir, "wtfs", "daemon", "stop", "--force")
		if log, _ := os.ReadFile(state(r, api.LogFile)); t.Failed() || strings.Contains(string(log), "DATA RACE") {
			t.Errorf("daemon log:\n%s", log[max(0, len(log)-8000):])
		}
		rig.Must(t, unix.Unmount(d.point, unix.MNT_DETACH))
	})
	r.Dir = d.point + "/repo"
	r.Init()
	return r, d
}

// mount takes a new loop device each time, which goes away with its last user.
// mount(8) would reuse the image's last one, and with it the dead filesystem, if
// a copy of the mount lives on in some namespace.
func (d *disk) mount() {
	d.device = d.r.Run("/", "losetup", "--find", "--show", d.image)
	err := unix.Mount(d.device, d.point, "ext4", 0, "")
	d.r.Run("/", "losetup", "--detach", d.device)
	rig.Must(d.r.T, err)
}

func (d *disk) sync() { d.r.Run("/", "sync", "--file-system", d.point) }

// cutPower loses all that has not reached the disk, and every process that was
// using it. The disk then comes back as after a reboot.
func (d *disk) cutPower(daemon api.Daemon, whenDead func()) {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	t := d.r.T
	f, err := os.Open(d.point)
	rig.Must(t, err)
	signal(t, daemon.SupervisorPID, syscall.SIGSTOP)
	signal(t, daemon.PID, syscall.SIGSTOP)
	rig.Must(t, errors.Join(unix.IoctlSetPointerInt(int(f.Fd()), shutdown, noLogFlush), f.Close()))
	signal(t, daemon.PID, syscall.SIGKILL)
	signal(t, daemon.SupervisorPID, syscall.SIGKILL)
	for _, m := range d.r.Mounts() {
		_ = unix.Unmount(m.Path, unix.MNT_FORCE|unix.MNT_DETACH) // a path on the dead disk may be past finding
	}
	whenDead()
	d.unplug()
	rig.Must(t, unix.Unmount(d.point, unix.MNT_DETACH))
	d.mount()
	// The machine has not really been booted since these were made.
	d.r.Run(d.r.Dir, "find", ".git", "-name", "*.lock", "-exec", "touch", "-d", "2000-01-01", "{}", "+")
}

// unplug shrinks the loop device to nothing. The dead filesystem may outlive its
// mount, and would write old metadata over the new one's when it goes.
func (d *disk) unplug() {
	rig.Must(d.r.T, withFile(d.device, os.O_RDWR, func(f *os.File) error {
		info, err := unix.IoctlLoopGetStatus64(int(f.Fd()))
		if err != nil {
			return err
		}
		info.Sizelimit = 512
		return unix.IoctlLoopSetStatus64(int(f.Fd()), info)
	}))
}
