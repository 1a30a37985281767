package confine

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Graft shows one of the host's directories at a path in a namespace.
type Graft struct {
	From, To string
	ReadOnly bool
}

// An Addition is something to add to a namespace that is already in use.
type Addition struct {
	Dirs     []string          // made first, in order
	Symlinks map[string]string // then these, by path
	Grafts   []Graft
}

// Inject adds to the mount namespace that a descriptor refers to.
//
// That takes the privileges of the user namespace that owns it, which only a
// process with one thread may enter and which exec would drop. So a bare fork
// of this process makes the system calls, from a list that is drawn up first.
func Inject(mountNamespace int, a Addition) error {
	user, err := unix.IoctlRetInt(mountNamespace, unix.NS_GET_USERNS)
	if err != nil {
		return os.NewSyscallError("find the user namespace", err)
	}
	defer unix.Close(user)

	s := new(script)
	s.call(unix.SYS_SETNS, uintptr(user), unix.CLONE_NEWUSER)
	s.call(unix.SYS_UNSHARE, unix.CLONE_NEWNS) // a copy of the host's, that we may clone from
	trees := make([]*step, len(a.Grafts))
	for i, g := range a.Grafts {
		trees[i] = s.call(unix.SYS_OPEN_TREE, cwd, s.text(g.From), unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE)
		if g.ReadOnly {
			s.call(unix.SYS_MOUNT_SETATTR, 0, s.text(""), unix.AT_EMPTY_PATH, uintptr(unsafe.Pointer(&readOnlyAttr)), unsafe.Sizeof(readOnlyAttr)).first = trees[i]
		}
	}
	s.call(unix.SYS_SETNS, uintptr(mountNamespace), unix.CLONE_NEWNS)
	for _, dir := range a.Dirs {
		s.call(unix.SYS_MKDIRAT, cwd, s.text(dir), 0o700)
	}
	for path, target := range a.Symlinks {
		s.call(unix.SYS_SYMLINKAT, s.text(target), cwd, s.text(path))
	}
	for i, g := range a.Grafts {
		s.call(unix.SYS_MOVE_MOUNT, 0, s.text(""), cwd, s.text(g.To), unix.MOVE_MOUNT_F_EMPTY_PATH).first = trees[i]
	}
	if err := s.run(); err != nil {
		return fmt.Errorf("mount in an agent's namespace: %w", err)
	}
	return nil
}

const cwd = ^uintptr(-unix.AT_FDCWD - 1)

var readOnlyAttr = unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}

// A script is a list of system calls for a child to make.
type script struct {
	steps []*step
	texts []*byte // kept alive for the steps
}

type step struct {
	trap   uintptr
	args   [6]uintptr
	first  *step // whose result is the first argument
	result uintptr
}

func (s *script) call(trap uintptr, args ...uintptr) *step {
	st := &step{trap: trap}
	copy(st.args[:], args)
	s.steps = append(s.steps, st)
	return st
}

func (s *script) text(text string) uintptr {
	p := &append([]byte(text), 0)[0]
	s.texts = append(s.texts, p)
	return uintptr(unsafe.Pointer(p))
}

func (s *script) run() error {
	unblock := blockSignals() // the child has no runtime to handle one with
	pid, errno := forkAndRun(s.steps)
	unblock()
	runtime.KeepAlive(s)
	if errno != 0 {
		return os.NewSyscallError("fork", errno)
	}
	var status unix.WaitStatus
	_, err := unix.Wait4(int(pid), &status, 0, nil)
	for err == unix.EINTR { //nolint:errorlint // a bare errno
		_, err = unix.Wait4(int(pid), &status, 0, nil)
	}
	if err == nil && status != 0 {
		err = syscall.Errno(status.ExitStatus())
	}
	return err
}

// forkAndRun has the child exit with the errno of the first step that fails. The
// child must not allocate, grow its stack or otherwise enter the runtime.
//
//go:nosplit
//go:norace
func forkAndRun(steps []*step) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for _, s := range steps {
		if s.first != nil {
			s.args[0] = s.first.result
		}
		s.result, _, errno = syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], s.args[5])
		if errno == unix.EEXIST {
			errno = 0
		} else if errno != 0 {
			break
		}
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, uintptr(errno), 0, 0, 0, 0, 0)
	}
}
