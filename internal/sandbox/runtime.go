package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A runtimeDir has the mount points of the views that are not public. They are
// not in the state directory, where whatever copies or measures the repository
// would walk into them.
type runtimeDir struct {
	user string // one for all of a user's repositories, so that confinement hides all
	repo string
}

func newRuntimeDir(commonDir string) runtimeDir {
	user := fmt.Sprintf("/tmp/wtfs-%d", os.Geteuid())
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) && !strings.ContainsAny(dir, " \t\n:,") && ownedByUs(dir) {
		user = filepath.Join(dir, "wtfs")
	}
	user = filepath.Join(realPath(filepath.Dir(user)), filepath.Base(user))
	return runtimeDir{user, filepath.Join(user, fingerprint(commonDir))}
}

func ownedByUs(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// ensure makes the directory. It is all that keeps other users out of a
// container's view, so one that somebody else has made will not do.
func (d runtimeDir) ensure() error {
	if err := os.MkdirAll(d.user, 0o700); err != nil {
		return err
	}
	if !ownedByUs(d.user) {
		return fmt.Errorf("%s belongs to another user; have it removed, or set XDG_RUNTIME_DIR", d.user)
	}
	return os.Chmod(d.user, 0o700)
}

func (d runtimeDir) remove() { _ = os.Remove(d.repo) } // if it is empty

// inRuntime returns a path in the sandbox's part of the runtime directory.
func (s *sandbox) inRuntime(elements ...string) string {
	return filepath.Join(s.m.runtime.repo, s.key(), filepath.Join(elements...))
}
