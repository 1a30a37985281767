package model_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// A world is the repository that a test's sandboxes are made in.
type world struct {
	r     *rig.Repo
	names int
	done  map[string]int // by operation
}

func (w *world) newName() string {
	w.names++
	return fmt.Sprint("s", w.names)
}

// A pair is a sandbox and the plain checkout that it must be like.
type pair struct {
	name, top, plain string
	view             string // if it is open
	checkpoints      []checkpoint
	commits          []string // that both sides have
}

type checkpoint struct {
	label, plain string
	commits      []string
}

// A model is one run: a pair, and those forked from it.
type model struct {
	*world
	*pair   // the one being changed
	pairs   []*pair
	scratch string
}

func (w *world) run(t *rapid.T) {
	m := &model{world: w, pair: &pair{name: w.newName()}}
	m.pairs, m.scratch = []*pair{m.pair}, filepath.Join(w.r.Base, "plain-"+m.name)
	defer m.close(t)
	m.top, m.plain = m.wtfs(t, "new", m.name), m.scratch+"/first"
	m.must(t, w.r.Base, "git", "clone", "-q", w.r.Dir, m.plain)
	t.Repeat(m.actions())
	for _, m.pair = range m.pairs {
		m.compareTrees(t)
		m.compareGit(t)
	}
}

func (m *model) close(t *rapid.T) {
	for _, p := range m.pairs {
		m.wtfs(t, "rm", "--force", "--purge", p.name)
	}
	if err := os.RemoveAll(m.scratch); err != nil {
		t.Fatal(err)
	}
}

func (m *model) must(t *rapid.T, dir string, args ...string) string {
	t.Helper()
	result := m.r.Try(dir, args...)
	if result.Code != 0 {
		t.Fatalf("%q in %s: %+v", args, dir, result)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

func (m *model) wtfs(t *rapid.T, args ...string) string {
	t.Helper()
	return m.must(t, m.r.Dir, append([]string{"wtfs"}, args...)...)
}

// copyPlain copies a plain checkout with its repository.
func (m *model) copyPlain(t *rapid.T, dir string) string {
	to := filepath.Join(m.scratch, m.newName())
	m.must(t, m.r.Base, "cp", "-a", dir, to)
	return to
}

// mounts returns each path at which the sandbox shows.
func (p *pair) mounts() []string {
	if p.view == "" {
		return []string{p.top}
	}
	return []string{p.top, p.view}
}

func (m *model) compareTrees(t *rapid.T) {
	want := readTree(t, m.plain)
	for _, dir := range m.mounts() {
		compare(t, dir, readTree(t, dir), want, entry.portable)
	}
}

func (m *model) compareGit(t *rapid.T) {
	const script = "git rev-parse HEAD; git diff HEAD --name-status; git status --porcelain=v2"
	want := m.must(t, m.plain, "sh", "-ec", script)
	for _, dir := range slices.Backward(m.mounts()) {
		if got := m.must(t, dir, "sh", "-ec", script); got != want {
			t.Fatalf("git in %s says\n%s\nwant\n%s", dir, got, want)
		}
	}
}

func compare(t *rapid.T, where string, got, want tree, part func(entry) entry) {
	t.Helper()
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		if part(got[path]) != part(want[path]) {
			t.Fatalf("%s in %s:\n got %+v\nwant %+v", path, where, part(got[path]), part(want[path]))
		}
	}
}
