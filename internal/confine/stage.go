package confine

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/text"
)

// A failure is why the stage did not get as far as the program.
type failure struct {
	Message string
	Denied  bool // the namespace came without its privileges, as under AppArmor
}

// Stage sets up the namespaces that it was started in, and becomes the program.
// It returns only if it fails, with the status to exit with. It must run on the
// main thread, which has the parent-death signal.
func Stage(descriptor string) int {
	fd, _ := strconv.Atoi(descriptor)
	syscall.CloseOnExec(fd)
	parent := os.NewFile(uintptr(fd), "parent")
	var o order
	if err := gob.NewDecoder(parent).Decode(&o); err != nil {
		return 1
	}
	if err := o.prepare(); err != nil {
		_ = gob.NewEncoder(parent).Encode(failure{err.Error(), errors.Is(err, fs.ErrPermission) && o.Mount})
		return 1
	}
	err := o.exec()
	fmt.Fprintf(os.Stderr, "wtfs: %s\n", text.Line(err.Error()))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return 127 // as from a shell
	}
	return 126
}

func (o *order) prepare() error {
	if o.Mount {
		if err := o.Plan.mount(); err != nil {
			return err
		}
	}
	if !o.Plan.Unconfined {
		// What Inject adds then reaches the namespaces that the program makes.
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
			return os.NewSyscallError("share mounts", err)
		}
	}
	if o.Mount {
		// This clears the ambient set too.
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
			return os.NewSyscallError("capset", err)
		}
	}
	return os.Chdir(o.Plan.Dir)
}

func (o *order) exec() error {
	env := (&exec.Cmd{Env: append(append(o.Env, o.Plan.Env...), "PWD="+o.Plan.Dir)}).Environ() // the last of each name wins
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, v := range env {
		if value, ok := strings.CutPrefix(v, "PATH="); ok {
			search = value
		}
	}
	_ = os.Setenv("PATH", search)
	program, err := exec.LookPath(o.Args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	if err = syscall.Exec(program, o.Args, env); errors.Is(err, syscall.ENOEXEC) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, o.Args[1:]...), env) // a script with no #!
	}
	return &fs.PathError{Op: "exec", Path: program, Err: err}
}
