package confine

import (
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/proc"
)

// A witness tells which signals were sent to our whole process group, which
// nothing in a signal says. It is an idle cat in the group with every signal
// blocked, so that those sent to it stay pending, where /proc shows them. Linux
// signals a group's newest member first, so it has each before we do.
//
// It is not a copy of wtfs, or 'pkill wtfs' would pass for a signal to the group.
type witness struct {
	mu   sync.Mutex
	cat  *exec.Cmd
	seen proc.Signals // and not yet asked about
}

func (w *witness) start() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.replace()
}

// replace is the only way to clear what is pending. The two cats overlap, so
// that no signal falls between them. It needs mu.
func (w *witness) replace() error {
	cat := exec.Command("cat")
	_, err := cat.StdinPipe() // it ends with that, if we are killed
	if err == nil {
		unblock := blockSignals()
		err = cat.Start()
		unblock()
	}
	if err != nil {
		return fmt.Errorf("watch for signals: %w", err)
	}
	w.dismiss()
	w.cat = cat
	return nil
}

// dismiss keeps what the cat has seen. It needs mu.
func (w *witness) dismiss() {
	if w.cat != nil {
		w.seen |= proc.Pending(w.cat.Process.Pid)
		_ = w.cat.Process.Kill()
		_ = w.cat.Wait()
		w.cat = nil
	}
}

func (w *witness) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dismiss()
}

// question notes what the witness has seen since it was last asked.
func (w *witness) question() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cat != nil && proc.Pending(w.cat.Process.Pid) != 0 && w.replace() != nil {
		w.dismiss() // a signal had better come twice than never
	}
}

// saw reports whether s, which we have just had, was sent to the group.
func (w *witness) saw(s syscall.Signal) bool {
	w.question()
	w.mu.Lock()
	defer w.mu.Unlock()
	saw := w.seen&proc.SignalSet(s) != 0
	w.seen &^= proc.SignalSet(s)
	return saw
}

// blockSignals blocks all in this thread, and so in a child that it starts.
func blockSignals() (unblock func()) {
	runtime.LockOSThread()
	var all, before unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before) // cannot fail
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}
