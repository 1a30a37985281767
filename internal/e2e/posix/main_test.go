// Package posix_test shows that a sandbox is a whole POSIX filesystem, on which
// git misses no change and real tools work.
//
// Most cases are functions of a directory. They run in a copy of this program,
// started in each place: in a plain worktree, which shows that the case is
// right, at a sandbox's public path, and in the view that 'wtfs run' gives.
package posix_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// A place is a kind of worktree.
type place string

const (
	disk   place = "disk"
	public place = "public"
	owner  place = "owner"
)

const placeVariable = "WTFS_TEST_PLACE"

// here is set in a copy of this program, whose working directory is such a worktree.
var here = place(os.Getenv(placeVariable))

func TestMain(m *testing.M) {
	if here != "" {
		m.Run()
		return
	}
	// Several tests spend most of their time waiting for the monitor.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

// cases are tests by name. Each gets a directory that the base commit has
// baseFiles in, with "link" leading to "file".
type cases map[string]func(t *testing.T, dir string)

var baseFiles = map[string]string{
	"file": "from the base\n", "other": "FROM THE BASE\n", "dir/a": "a\n", "dir/sub/b": "b\n", "dir2/a": "A\n",
}

func (c cases) names() []string { return slices.Sorted(maps.Keys(c)) }

// commit makes r's repository, with a directory for each case.
func (c cases) commit(r *rig.Repo) {
	r.Init()
	for name := range c {
		for file, text := range baseFiles {
			rig.Write(r.T, filepath.Join(r.Dir, name, file), text)
		}
		rig.Must(r.T, os.Symlink("file", filepath.Join(r.Dir, name, "link")))
	}
	r.Commit(r.Dir, nil)
}

// runHere runs the cases in the working directory.
func (c cases) runHere(t *testing.T) {
	for _, name := range c.names() {
		dir, err := filepath.Abs(name)
		rig.Must(t, err)
		t.Run(name, func(t *testing.T) { c[name](t, dir) })
	}
}

// run runs the cases in each place.
func (c cases) run(t *testing.T, places ...place) {
	if here != "" {
		c.runHere(t)
		return
	}
	t.Parallel()
	r := rig.Empty(t)
	c.commit(r)
	rerun(t, r, places...)
}

// rerun runs the top-level test that t belongs to in a new worktree of each kind.
func rerun(t *testing.T, r *rig.Repo, places ...place) {
	self, err := os.Executable()
	rig.Must(t, err)
	test, _, _ := strings.Cut(t.Name(), "/")
	command := []string{self, "-test.v", "-test.run=^" + test + "$"}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			command = append(command, fmt.Sprintf("-%s=%s", f.Name, f.Value))
		}
	})
	var copies []*rig.Process
	for _, p := range places {
		dir, enter := p.prepare(r)
		copies = append(copies, r.Start(dir, slices.Concat(enter, []string{"env", placeVariable + "=" + string(p)}, command)...))
	}
	for i, p := range copies {
		if status := p.Wait(); status != 0 || !strings.Contains(p.Output(), "--- PASS: "+test) {
			t.Errorf("%s: exit status %d\n%s", places[i], status, p.Output())
			continue
		}
		t.Logf("%s: %d passed, %d skipped", places[i], strings.Count(p.Output(), "--- PASS: "+test+"/"), strings.Count(p.Output(), "--- SKIP"))
	}
}

// prepare makes a worktree, and returns where and through what to run a command in it.
func (p place) prepare(r *rig.Repo) (dir string, enter []string) {
	switch p {
	case disk:
		dir = filepath.Join(r.Base, "plain")
		r.Git(r.Base, "clone", "-q", r.Dir, dir)
		return dir, nil
	case owner:
		r.Sandbox(string(p))
		return r.Dir, []string{"wtfs", "run", string(p), "--"}
	}
	return r.Sandbox(string(p)), nil
}

// sh runs a script that must succeed at every step, in a copy of this program.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	return output(t, dir, "sh", "-ec", script)
}

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func lstat(t testing.TB, name string) (st unix.Stat_t) {
	t.Helper()
	rig.Must(t, unix.Lstat(name, &st))
	return st
}

// open opens a file until the test ends.
func open(t *testing.T, name string, flags int) *os.File {
	t.Helper()
	f, err := os.OpenFile(name, flags, 0o666)
	rig.Must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func wantErrno(t *testing.T, what string, got error, want unix.Errno) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantText(t *testing.T, name, want string) {
	t.Helper()
	rig.Equal(t, name, rig.Read(t, name), want)
}

// wantNames takes the names sorted, with spaces between.
func wantNames(t *testing.T, dir, want string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	rig.Must(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	rig.Equal(t, "names in "+dir, strings.Join(names, " "), want)
}

// storeMapped overwrites the start of a file through a shared mapping that
// outlives its descriptor, and unmaps it without msync.
func storeMapped(t *testing.T, name, text string) {
	t.Helper()
	f := open(t, name, os.O_RDWR)
	memory, err := unix.Mmap(int(f.Fd()), 0, len(text), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	rig.Must(t, errors.Join(err, f.Close()))
	copy(memory, text)
	rig.Must(t, unix.Munmap(memory))
}
