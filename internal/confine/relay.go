package confine

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

var relayed = []syscall.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGCONT, unix.SIGTSTP, unix.SIGWINCH,
}

// A Relay stands between a shell and a program, so that to each the other seems
// to be its child or parent.
//
// The program shares our process group, and with it the terminal and the job.
// So it has had already what was sent to the group, and must be passed only what
// was sent to us alone.
type Relay struct {
	signals chan os.Signal
	witness witness
}

// NewRelay starts collecting signals. Those that were ignored stay ignored, for
// the program to inherit.
func NewRelay() *Relay {
	r := &Relay{signals: make(chan os.Signal, 16)}
	for _, s := range relayed {
		if !signal.Ignored(s) {
			signal.Notify(r.signals, s)
		}
	}
	return r
}

// WatchGroup is to be called once the program's process exists, and before Wait.
func (r *Relay) WatchGroup() error { return r.witness.start() }

// Close ends what WatchGroup started.
func (r *Relay) Close() { r.witness.stop() }

// Wait passes signals on to the process, stops whenever it does, and returns how it ended.
func (r *Relay) Wait(p *os.Process) (unix.WaitStatus, error) {
	go r.pass(p)
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(p.Pid, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err == nil && status.Stopped():
			r.witness.question() // before a SIGCONT makes it forget a SIGTSTP
			Raise(status.StopSignal())
		default:
			return status, os.NewSyscallError("wait", err)
		}
	}
}

func (r *Relay) pass(p *os.Process) {
	for s := range r.signals {
		group, _ := unix.Getpgid(p.Pid) // it may have made one of its own
		if !r.witness.saw(s.(syscall.Signal)) || group != unix.Getpgrp() {
			_ = p.Signal(s) // it may have just ended
		}
	}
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
