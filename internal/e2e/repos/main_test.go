// Package repos tests that a sandbox holds what 'git worktree add' would write,
// in every kind of repository.
package repos

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// prelude is what every setup script can use. $B is the directory that has everything.
const prelude = `
save() { git add -A && git commit -qm "${1:-change}"; }
fill() {
	mkdir -p src/lib doc
	printf 'read\nme\n' >README
	printf '*.o\n' >.gitignore
	printf 'int a;\n' >src/a.c
	printf 'int c;\n' >src/lib/c.c
	printf 'manual\n' >doc/manual
	printf '#!/bin/sh\n' >tool && chmod +x tool
	ln -s src/a.c link
	: >empty
	save first
}
start() { dir=$1 && shift && git init -q "$@" "$dir" && cd "$dir" && fill; }
`

// script runs a setup script in dir.
func script(r *rig.Repo, dir, text string) {
	r.T.Helper()
	r.Sh(dir, "B="+r.Base+prelude+text)
}

// newRepo returns a repository with one commit, after a script has run in it.
func newRepo(t *testing.T, text string) *rig.Repo {
	t.Helper()
	t.Parallel()
	r := rig.Empty(t)
	script(r, r.Base, "start repo\n"+text)
	return r
}

// describe returns each path below top with its mode, size and contents. It
// takes every size before it reads anything.
func describe(t testing.TB, top string) map[string]string {
	t.Helper()
	files := map[string]string{}
	rig.Must(t, filepath.WalkDir(top, func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == top {
			return err
		}
		info, err := e.Info()
		if name = name[len(top)+1:]; err == nil && (e.IsDir() || e.Name() == ".git") {
			files[name] = info.Mode().Type().String() + info.Mode().Perm().String()
		} else if err == nil {
			files[name] = fmt.Sprint(info.Mode(), " ", info.Size(), " ")
		}
		return err
	}))
	for name, about := range files {
		switch {
		case !strings.HasSuffix(about, " "):
		case about[0] == 'L':
			target, err := os.Readlink(filepath.Join(top, name))
			rig.Must(t, err)
			files[name] += target
		default:
			text := rig.Read(t, filepath.Join(top, name))
			files[name] += fmt.Sprintf("%.40q %x", text, sha256.Sum256([]byte(text)))
		}
	}
	return files
}

// compare wants a sandbox to be what a plain worktree is, and clean.
func compare(r *rig.Repo, sandbox, plain string) {
	r.T.Helper()
	got, want := describe(r.T, sandbox), describe(r.T, plain)
	names := slices.AppendSeq(slices.Collect(maps.Keys(got)), maps.Keys(want))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		rig.Equal(r.T, fmt.Sprintf("%q", name), got[name], want[name])
	}
	status := r.Try(sandbox, "git", "status", "--porcelain")
	rig.Equal(r.T, "status", status, rig.Result{})
	rig.Equal(r.T, "index", r.Git(sandbox, "ls-files", "--stage", "-t"), r.Git(plain, "ls-files", "--stage", "-t"))
}

// newAndCompare makes a sandbox and a plain worktree of HEAD, and compares them.
func newAndCompare(r *rig.Repo, name string) string {
	r.T.Helper()
	sandbox, plain := r.Sandbox(name), r.Base+"/plain-"+name
	r.Git(r.Dir, "worktree", "add", "-q", "--detach", plain)
	compare(r, sandbox, plain)
	return sandbox
}

func lines(t testing.TB, name string) int {
	t.Helper()
	if !rig.Exists(name) {
		return 0
	}
	return strings.Count(rig.Read(t, name), "\n")
}
