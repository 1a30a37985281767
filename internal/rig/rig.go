// Package rig runs the real wtfs, on real mounts and real git, for tests.
//
// Each Repo has its own home, runtime directory and daemon. When its test ends
// the daemon is stopped, and a mount, a process or a logged panic that is left
// fails the test.
package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Binary is the wtfs under test.
var Binary string

// Main is the TestMain of a package that uses Repos. It builds wtfs, unless
// WTFS_TEST_BINARY names one.
func Main(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	if err := syscall.Access("/dev/fuse", 6); err != nil {
		return fmt.Errorf("the tests need to read and write /dev/fuse: %w", err)
	}
	if _, err := exec.LookPath("fusermount3"); err != nil {
		return fmt.Errorf("the tests need the fuse3 package: %w", err)
	}
	syscall.Umask(0o022)
	if Binary = os.Getenv("WTFS_TEST_BINARY"); Binary == "" {
		dir, err := os.MkdirTemp("", "wtfs-bin-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		Binary = filepath.Join(dir, "wtfs")
		if out, err := exec.Command("go", "build", "-o", Binary, "github.com/wtfs-dev/wtfs/cmd/wtfs").CombinedOutput(); err != nil {
			return fmt.Errorf("build wtfs: %w\n%s", err, out)
		}
	}
	m.Run()
	return nil
}

// A Repo is a scratch repository and the environment to use it in.
type Repo struct {
	T    testing.TB
	Base string // a directory that has everything
	Dir  string // the main checkout
	Env  []string
}

// Empty returns a Repo whose Dir does not exist yet. A test may change Dir.
func Empty(t testing.TB) *Repo {
	t.Helper()
	base, err := os.MkdirTemp("", "wtfs-test-")
	Must(t, err)
	base, err = filepath.EvalSymlinks(base)
	Must(t, err)
	r := &Repo{T: t, Base: base, Dir: filepath.Join(base, "repo"), Env: []string{
		"PATH=" + filepath.Dir(Binary) + ":" + os.Getenv("PATH"), "HOME=" + base + "/home", "XDG_RUNTIME_DIR=" + base + "/run",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_EDITOR=true", "LC_ALL=C.UTF-8", "GORACE=atexit_sleep_ms=0",
	}}
	t.Cleanup(r.close)
	Must(t, os.Mkdir(base+"/run", 0o700))
	Write(t, base+"/home/.gitconfig", "[user]\n\tname = Test\n\temail = test@example.com\n[init]\n\tdefaultBranch = main\n[protocol \"file\"]\n\tallow = always\n")
	return r
}

// New returns a Repo with one commit on main, of a few files.
func New(t testing.TB) *Repo {
	t.Helper()
	r := Empty(t)
	r.Init()
	return r
}

// Init makes the repository that New describes, at r.Dir.
func (r *Repo) Init(initOptions ...string) {
	r.T.Helper()
	r.Git(r.Base, append(append([]string{"init", "-q"}, initOptions...), r.Dir)...)
	r.Commit(r.Dir, map[string]string{
		".gitignore": "*.o\nbuild/\n", "README": "read me\n", "src/a.c": "int a;\n", "src/b.c": "int b;\n", "src/lib/c.c": "int c;\n",
	})
}

// Setenv sets a variable for the commands that follow.
func (r *Repo) Setenv(name, value string) { r.Env = append(r.Env, name+"="+value) }

// Commit writes files in the worktree at dir, and commits all changes.
func (r *Repo) Commit(dir string, files map[string]string) {
	r.T.Helper()
	for name, text := range files {
		Write(r.T, filepath.Join(dir, name), text)
	}
	r.Sh(dir, "git add -A && git commit -q -m change")
}

// Sandbox makes a sandbox and returns its path.
func (r *Repo) Sandbox(name string, flags ...string) string {
	r.T.Helper()
	return r.WTFS(append([]string{"new", name}, flags...)...)
}

// JSON runs wtfs with --json in the main checkout, and decodes the result.
func JSON[T any](r *Repo, args ...string) (result T) {
	r.T.Helper()
	Must(r.T, json.Unmarshal([]byte(r.WTFS(append([]string{"--json"}, args...)...)), &result))
	return result
}

// States returns the state of each live sandbox.
func (r *Repo) States() map[string]api.State {
	r.T.Helper()
	states := map[string]api.State{}
	for _, s := range JSON[[]api.Sandbox](r, "list") {
		states[s.Name] = s.State
	}
	return states
}

// Daemon returns the daemon's status.
func (r *Repo) Daemon() api.Daemon {
	r.T.Helper()
	return JSON[api.Daemon](r, "daemon", "status")
}

// KillDaemon kills the server and the supervisor before either can replace the other.
func (r *Repo) KillDaemon() {
	r.T.Helper()
	d := r.Daemon()
	if !d.Running {
		r.T.Fatal("there is no daemon to kill")
	}
	Must(r.T, syscall.Kill(d.SupervisorPID, syscall.SIGSTOP))
	Must(r.T, syscall.Kill(d.PID, syscall.SIGKILL))
	Must(r.T, syscall.Kill(d.SupervisorPID, syscall.SIGKILL))
	Eventually(r.T, "the daemon to die", func() bool { return !Alive(d.PID) && !Alive(d.SupervisorPID) })
}

// Alive reports whether a process is running.
func Alive(pid int) bool {
	_, err := proc.Identify(pid)
	return err == nil
}

// EachGit runs test as a subtest with the system's git, and with the one in the
// directory WTFS_TEST_NEWEST_GIT if that is set. The Repo is Empty.
func EachGit(t *testing.T, test func(t *testing.T, r *Repo)) {
	t.Helper()
	t.Run("system git", func(t *testing.T) { test(t, Empty(t)) })
	t.Run("newest git", func(t *testing.T) { test(t, NewestGit(t)) })
}

// NewestGit returns an Empty Repo that uses the git in WTFS_TEST_NEWEST_GIT.
func NewestGit(t testing.TB) *Repo {
	t.Helper()
	dir := os.Getenv("WTFS_TEST_NEWEST_GIT")
	if dir == "" {
		t.Skip("NOT TESTED: set WTFS_TEST_NEWEST_GIT to the directory of a recent git")
	}
	r := Empty(t)
	r.Setenv("PATH", filepath.Dir(Binary)+":"+dir+":"+os.Getenv("PATH"))
	return r
}
