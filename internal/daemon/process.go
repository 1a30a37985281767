// Package daemon is the process that serves a repository's sandboxes: how it is
// found and started, how it answers the API, and how it ends.
//
// Its working directory is the repository's state directory, and it names its
// own files relative to that, so moving the repository cannot make it write
// anybody's work to the wrong place.
//
// The first command that finds no socket starts a server, under start.lock. The
// server takes daemon.lock, finds or starts its supervisor, and listens at once;
// calls wait until the sandboxes are back. It ends in one of two ways (see
// ending), and first removes its socket, so that new callers go to the next.
// Between calls it has no timer running but the one that ends it when nothing is
// mounted.
package daemon

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/socket"
	"github.com/wtfs-dev/wtfs/internal/supervisor"
)

// The first arguments of this executable that must lead to Serve and Supervise.
const (
	ServeCommand     = "__serve"
	SuperviseCommand = "__supervise"
)

// command starts one of the daemon's processes. The label is for ps.
func command(executable, role, label string) *exec.Cmd {
	return &exec.Cmd{
		Path: executable, Args: []string{"wtfs", role, label}, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// start starts the daemon of a repository unless another command just has, and
// returns when it is ready.
func start(place gitwt.Place) error {
	dir := filepath.Join(place.CommonDir, api.StateDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return api.Refused.Errorf("%s belongs to another user; run wtfs as that user", dir)
	}
	lock := flock.New(filepath.Join(dir, "start.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if listening(dir) {
		return nil
	}
	return spawn(dir, place.CommonDir)
}

func listening(dir string) bool {
	conn, err := socket.Dial("unix", filepath.Join(dir, api.SocketFile))
	return err == nil && conn.Close() == nil
}

// spawn reads the server's standard output, which it closes when it is ready,
// or writes to if it cannot start.
func spawn(dir, label string) error {
	logFile, err := os.OpenFile(filepath.Join(dir, api.LogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd := command(supervisor.Self, ServeCommand, label)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, gitwt.CleanEnv(os.Environ(), "PWD", "OLDPWD"), logFile
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the daemon: %w", err)
	}
	said, _ := io.ReadAll(out)
	go func() { _ = cmd.Wait() }()
	switch string(said) {
	case ready:
		return nil
	case "":
		return fmt.Errorf("the daemon died as it started; see %s", logFile.Name())
	}
	return errors.New(string(said))
}

const ready = "ready"

// report tells spawn how the start went, and lets go of its pipe.
func report(outcome string) {
	_, _ = unix.Write(1, []byte(outcome))
	_ = unix.Dup3(2, 1, 0)
}

// detach makes this process a daemon's: named so, and without the descriptors
// from first up that the shell gave to whoever started it. One could be a pipe
// that somebody waits to see closed.
func detach(first int) {
	_ = os.WriteFile("/proc/self/comm", []byte("wtfs"), 0)
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd >= first && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// Supervise is the supervisor's process. Its listener is descriptor 3.
func Supervise(label string) error {
	detach(4)
	log.SetPrefix(fmt.Sprintf("[supervisor %d] ", os.Getpid()))
	f := os.NewFile(3, "listener")
	l, err := net.FileListener(f)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return supervisor.Run(l.(*net.UnixListener), supervisor.Config{
		Server:  func(executable string) *exec.Cmd { return command(executable, ServeCommand, label) },
		Abandon: fs.Abandon,
	})
}

// boundedLog starts the log afresh when it has grown large.
type boundedLog struct{ *os.File }

func (l boundedLog) Write(p []byte) (int, error) {
	if info, err := l.Stat(); err == nil && info.Size() > 4<<20 {
		_ = l.Truncate(0)
	}
	return l.File.Write(p)
}

// lockFile is locked by whoever has the journal: a server, fsck or eject.
const lockFile = "daemon.lock"

// takeLock returns nil if another server is there to stay.
func takeLock(dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockFile))
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if locked, err := lock.TryLock(); locked || err != nil {
			return lock, err
		}
		if listening(dir) {
			return nil, nil
		}
	}
	return nil, errors.New("the last daemon has not ended, or 'wtfs fsck' is running; try again when it has")
}
