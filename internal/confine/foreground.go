package confine

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A terminal sends these to its whole foreground process group, which the
// program shares with us.
var fromTerminal = []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}

// A Relay stands between a shell and a program, so that to each the other seems
// to be its child or parent.
type Relay struct{ signals chan os.Signal }

// NewRelay starts collecting signals. Those that were ignored stay ignored, for
// the program to inherit.
func NewRelay() *Relay {
	r := &Relay{make(chan os.Signal, 16)}
	for _, s := range append([]os.Signal{unix.SIGHUP, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGCONT}, fromTerminal...) {
		if !signal.Ignored(s) {
			signal.Notify(r.signals, s)
		}
	}
	return r
}

// Wait passes signals on to the process, stops whenever it does, and returns how it ended.
func (r *Relay) Wait(p *os.Process) (unix.WaitStatus, error) {
	go func() {
		for s := range r.signals {
			if !slices.Contains(fromTerminal, s) || !inForeground() {
				_ = p.Signal(s) // it may have just ended
			}
		}
	}()
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(p.Pid, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err == nil && status.Stopped():
			Raise(status.StopSignal())
		default:
			return status, os.NewSyscallError("wait", err)
		}
	}
}

func inForeground() bool {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	group, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// Raise has s do to this process what it does by default, which Go's own
// handlers would prevent. It returns if the process is continued.
func Raise(s syscall.Signal) {
	var byDefault, ours [4]uint64 // struct sigaction
	action := func(set, old *[4]uint64) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
	}
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // the program's core is the one that matters
	action(&byDefault, &ours)
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s)
	action(&ours, nil)
}
