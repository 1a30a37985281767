// Package warm_test tests what a sandbox starts with and what it can go back to:
// included files, --dirty, forks and checkpoints.
package warm_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// including returns a repository that ignores and includes some patterns.
func including(t *testing.T, patterns ...string) *rig.Repo {
	t.Parallel()
	r := rig.New(t)
	include(r, patterns...)
	return r
}

func include(r *rig.Repo, patterns ...string) {
	text := strings.Join(patterns, "\n") + "\n"
	r.Commit(r.Dir, map[string]string{".gitignore": "*.o\nbuild/\n" + text, ".worktreeinclude": text})
}

// fill writes n small files below dir, a hundred to a directory.
func fill(t *testing.T, dir string, n int) {
	for i := range n {
		rig.Write(t, fmt.Sprintf("%s/p%d/f%d.js", dir, i/100, i), fmt.Sprintln("module", i))
	}
}

// What describe shows of each path, besides its type and contents.
const (
	withModes = 1 << iota
	withFileTimes
	withDirTimes
	withAll = withModes | withFileTimes | withDirTimes
)

// describe returns a line for each path below top, but for a .git at the top.
func describe(t testing.TB, top string, with int) (lines []string) {
	t.Helper()
	rig.Must(t, filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if path == top+"/.git" && d.IsDir() {
			return filepath.SkipDir
		} else if err != nil || path == top+"/.git" {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%q %v", path[len(top):], info.Mode().Type())
		if with&withModes != 0 {
			line += " " + info.Mode().String()
		}
		if d.IsDir() && with&withDirTimes != 0 || !d.IsDir() && with&withFileTimes != 0 {
			line += fmt.Sprint(" ", info.ModTime().UnixNano())
		}
		contents, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			contents = rig.Read(t, path)
		}
		lines = append(lines, fmt.Sprintf("%s %q", line, contents))
		return nil
	}))
	return lines
}

func sameLines(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		only := func(a, b []string) []string {
			a = slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) })
			return a[:min(len(a), 10)]
		}
		t.Fatalf("%s:\nunwanted: %.200s\nmissing: %.200s", what, only(got, want), only(want, got))
	}
}

func sameTree(t testing.TB, got, want string, with int) {
	t.Helper()
	sameLines(t, got, describe(t, got, with), describe(t, want, with))
}

func mtime(t testing.TB, name string) int64 {
	t.Helper()
	info, err := os.Lstat(name)
	rig.Must(t, err)
	return info.ModTime().UnixNano()
}

// stored returns how many content files the repository's layers have, and their bytes.
func stored(r *rig.Repo) (files int, bytes int64) {
	seen := map[uint64]bool{}
	rig.Must(r.T, filepath.Walk(r.Dir+"/.git/wtfs/layers", func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // it is being freed
			return nil
		}
		if err == nil && info.Mode().IsRegular() {
			if ino := info.Sys().(*syscall.Stat_t).Ino; !seen[ino] {
				seen[ino], files, bytes = true, files+1, bytes+info.Size()
			}
		}
		return err
	}))
	return files, bytes
}

func storedFiles(r *rig.Repo) int {
	files, _ := stored(r)
	return files
}

func awaitStored(r *rig.Repo, files int) {
	r.T.Helper()
	rig.Eventually(r.T, fmt.Sprintf("%d content files, from %d", files, storedFiles(r)), func() bool { return storedFiles(r) == files })
}

func purge(r *rig.Repo, names ...string) {
	r.T.Helper()
	for _, name := range names {
		r.WTFS("rm", "--force", "--purge", name)
	}
}

// status returns git's, having checked that it is the same without the file monitor.
func status(r *rig.Repo, dir string) string {
	r.T.Helper()
	args := []string{"--no-optional-locks", "status", "--porcelain=v2", "--untracked-files=all"}
	got := r.Git(dir, args...)
	rig.Equal(r.T, "status with the monitor and without", got, r.Git(dir, append([]string{"-c", "core.fsmonitor=", "-c", "core.untrackedCache=false"}, args...)...))
	return got
}

// spyOnGit makes the daemon's git log its arguments, and returns a count of the runs that had some.
func spyOnGit(r *rig.Repo) func(arguments string) int {
	log := r.Base + "/git.log"
	rig.Write(r.T, log, "")
	rig.Write(r.T, r.Base+"/spy/git", fmt.Sprintf("#!/bin/sh\necho \"$*\" >>%s\nexec %s \"$@\"\n", log, r.Sh(r.Base, "command -v git")))
	rig.Must(r.T, os.Chmod(r.Base+"/spy/git", 0o755))
	r.Setenv("PATH", r.Base+"/spy:"+r.Sh(r.Base, "echo $PATH"))
	return func(arguments string) int { return strings.Count(rig.Read(r.T, log), arguments) }
}
