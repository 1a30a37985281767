package confine

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// StageCommand is the first argument of this executable that must lead to Stage.
const StageCommand = "__confine"

// outputDelay is how long output is awaited from what the program left running.
const outputDelay = time.Second

// An order is what the stage is told to do.
type order struct {
	Plan  Plan
	Mount bool
	Args  []string
	Env   []string
}

// A Command is a program to run.
type Command struct {
	Args           []string
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	OwnGroup       bool // start a process group

	// Started is called when the namespaces exist and the program has not yet
	// begun. If it fails, the program does not begin.
	Started func(pid int) error
}

// Run starts c by plan, and returns what wait does. The program is killed if
// this process is.
//
// A Go program cannot enter a user namespace, having threads, so it starts a
// copy of itself in one. That stage mounts and then becomes the program, which
// loses the right to unmount as any process but root's does on exec. For root
// the mounts are made first, by this thread in a namespace of its own: the
// kernel locks the mounts that a new user namespace inherits.
func Run(plan Plan, c Command, wait func(*exec.Cmd) error) error {
	done := make(chan error, 1)
	go func() {
		// The thread is never unlocked, so it ends with its namespace. Its end
		// is also what sends the parent-death signal.
		runtime.LockOSThread()
		cmd, err := start(plan, c)
		if err == nil {
			err = wait(cmd)
		}
		done <- err
	}()
	return <-done
}

// The main goroutine keeps the main thread, whose namespaces /proc/self shows.
func init() { runtime.LockOSThread() }

func start(plan Plan, c Command) (*exec.Cmd, error) {
	root := os.Geteuid() == 0
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: c.OwnGroup}
	if !plan.Unconfined {
		if err := enterNamespaces(attr, &plan, root); err != nil {
			return nil, err
		}
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "stage"), os.NewFile(uintptr(pair[1]), "stage")
	defer ours.Close()

	files := append(inherited(), theirs)
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"wtfs", StageCommand, strconv.Itoa(2 + len(files))}, Env: []string{}, Dir: "/",
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, ExtraFiles: files, SysProcAttr: attr, WaitDelay: outputDelay,
	}
	err = cmd.Start()
	if _ = theirs.Close(); err != nil {
		return nil, unavailable(err)
	}
	started := make(chan error)
	go func() { started <- c.Started(cmd.Process.Pid) }() // on a thread that has the host's mounts
	if err = <-started; err == nil {
		err = instruct(ours, order{plan, !root && !plan.Unconfined, c.Args, c.Env})
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	return cmd, nil
}

func enterNamespaces(attr *syscall.SysProcAttr, plan *Plan, root bool) error {
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS
	if !root {
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
		return nil
	}
	attr.UidMappings, attr.GidMappings, attr.GidMappingsEnableSetgroups = allIDs("uid_map"), allIDs("gid_map"), true
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return unavailable(err)
	}
	return plan.mount()
}

// allIDs maps every id that we have to itself.
func allIDs(file string) (ids []syscall.SysProcIDMap) {
	text, _ := os.ReadFile("/proc/self/" + file) // absent without user namespaces, which clone reports
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

// inherited has the descriptors from 3 up that the program is to inherit, such
// as make's job server, as far as the first gap. The stage's takes the gap. They
// are found once and kept, so that no finalizer closes them.
var inherited = sync.OnceValue(func() (files []*os.File) {
	for fd := uintptr(3); ; fd++ {
		if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return slices.Clip(files)
		}
		files = append(files, os.NewFile(fd, "inherited"))
	}
})

// instruct returns when the stage has become the program, or has failed to.
func instruct(stage *os.File, o order) error {
	if err := gob.NewEncoder(stage).Encode(o); err != nil {
		return fmt.Errorf("confine: %w", err)
	}
	var f failure
	if err := gob.NewDecoder(stage).Decode(&f); err != nil {
		return nil //nolint:nilerr // exec closed it
	}
	if f.Denied {
		return unavailable(errors.New(f.Message))
	}
	return errors.New(f.Message)
}

const howToEnable = `user namespaces must be available: as root, run 'sysctl user.max_user_namespaces=65536' (and, where it exists, ` +
	`'sysctl kernel.unprivileged_userns_clone=1'); on Ubuntu, install wtfs's AppArmor profile. ` +
	`To run without protecting the checkout and git's state, set 'git config wtfs.confine false'`

func unavailable(err error) error { return fmt.Errorf("cannot confine (%w); %s", err, howToEnable) }
