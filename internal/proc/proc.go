// Package proc answers questions about other processes, from /proc. It never
// follows a link there, so it does not touch the mounts that they are in.
package proc

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// An ID names a process for good: process numbers alone are reused.
type ID struct {
	PID   int
	Start uint64 // in ticks since boot
	Boot  string
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, Start must do
	return string(id)
})

func stat(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// Identify returns the ID of a running process.
func Identify(pid int) (ID, error) {
	st, err := stat(pid)
	if err == nil && st.State == "Z" && st.NumThreads <= 1 {
		err = fmt.Errorf("process %d has exited", pid)
	}
	return ID{pid, st.Starttime, bootID()}, err
}

// Alive reports whether the process is still running.
func (id ID) Alive() bool {
	now, err := Identify(id.PID)
	return err == nil && now == id
}

// HasThread reports whether tid is one of the process's threads.
func (id ID) HasThread(tid int) bool {
	_, err := os.Lstat(path(id.PID, "task/"+strconv.Itoa(tid)))
	return err == nil && id.Alive()
}

// Wait returns when the process has exited or ctx is done. It takes no thread.
func (id ID) Wait(ctx context.Context) {
	fd, err := unix.PidfdOpen(id.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	f := os.NewFile(uintptr(fd), "pidfd")
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })()
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { return !id.Alive() })
	}
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Cwd returns a process's or thread's working directory, or "".
func Cwd(pid int) string {
	dir, _ := os.Readlink(path(pid, "cwd"))
	return dir
}

// Name returns a process's command name, or "".
func Name(pid int) string {
	name, _ := os.ReadFile(path(pid, "comm"))
	return strings.TrimSuffix(string(name), "\n")
}

// Signals is a set of them, as the kernel has it.
type Signals uint64

// SignalSet returns the set that has s alone.
func SignalSet(s syscall.Signal) Signals { return 1 << (s - 1) }

// Pending returns the signals that a process has been sent and has not yet taken.
func Pending(pid int) (pending Signals) {
	status, _ := os.ReadFile(path(pid, "status")) // one that is gone has none
	_, rest, _ := strings.Cut(string(status), "\nShdPnd:")
	_, _ = fmt.Sscanf(rest, "%x", &pending)
	return pending
}

// Describe names a process for a person.
func Describe(pid int) string { return fmt.Sprintf("process %d (%s)", pid, Name(pid)) }

// Lineage returns pid and its ancestors, nearest first.
func Lineage(pid int) (lineage []int) {
	for pid > 0 && !slices.Contains(lineage, pid) {
		lineage = append(lineage, pid)
		st, _ := stat(pid) // if it has gone, so has the line
		pid = st.PPID
	}
	return lineage
}

var shells = []string{"sh", "ash", "bash", "dash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "nu", "busybox"}

// Agent returns the nearest ancestor of pid that is not a shell.
func Agent(pid int) (ID, error) {
	for i, ancestor := range Lineage(pid) {
		if i > 0 && !slices.Contains(shells, Name(ancestor)) {
			return Identify(ancestor)
		}
	}
	return ID{}, fmt.Errorf("process %d has no ancestor but shells", pid)
}

func all() []int {
	procs, _ := procfs.AllProcs() // /proc was readable when we started
	pids := make([]int, len(procs))
	for i, p := range procs {
		pids[i] = p.PID
	}
	return pids
}
