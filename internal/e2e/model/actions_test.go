package model_test

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

// An action reports whether it succeeded. One that fails must fail on both sides.
type action struct {
	name   string
	weight int
	do     func(*model, *rapid.T) bool
}

var actions = []action{
	{"file", 36, (*model).changeFile},
	{"git", 7, (*model).runGit},
	{"status", 8, func(m *model, t *rapid.T) bool { m.compareGit(t); return true }},
	{"settle", 1, (*model).settle},
	{"run", 1, (*model).runHeld},
	{"remount", 1, (*model).remount},
	{"view", 1, (*model).openView},
	{"fork", 1, (*model).fork},
	{"switch", 1, (*model).switchPair},
	{"checkpoint", 1, (*model).checkpoint},
	{"restore", 2, (*model).restore},
}

func (m *model) actions() map[string]func(*rapid.T) {
	var weighted []action
	for _, a := range actions {
		weighted = append(weighted, slices.Repeat([]action{a}, a.weight)...)
	}
	step := func(t *rapid.T) {
		a := pick(t, weighted)
		if t.Log(a.name); a.do(m, t) {
			m.done[a.name]++
		}
	}
	return map[string]func(*rapid.T){"step": step, "": m.compareTrees}
}

// pick chooses evenly, where rapid's own choices favour the first few.
func pick[T any](t *rapid.T, from []T) T {
	return from[evenly.Draw(t, "choice")%len(from)]
}

var evenly = rapid.Custom(func(t *rapid.T) (n int) {
	for range 10 {
		if n *= 2; rapid.Bool().Draw(t, "bit") {
			n++
		}
	}
	return n
})

// Few names and texts, most of one length, make for collisions.
var (
	names = []string{"a", "b", "f", "g", "h", "x.o", "n \xff\n"}
	texts = []string{"one\n", "two\n", "six\n", "ten\n", "", strings.Repeat("page\n", 1000)}
)

// somePath mostly returns a path that exists, and otherwise a name in a directory that does.
func (m *model) somePath(t *rapid.T, exists bool) string {
	have := readTree(t, m.plain)
	paths := slices.Sorted(maps.Keys(have))
	if pick(t, []bool{exists, exists, exists, !exists}) && len(paths) > 1 {
		return pick(t, slices.DeleteFunc(paths, func(p string) bool { return p == "." }))
	}
	return path.Join(pick(t, slices.DeleteFunc(paths, func(p string) bool { return !have[p].Mode.IsDir() })), pick(t, names))
}

// The arguments of a change to files: two paths, a text and a small number.
type arguments struct {
	old, fresh, text string
	n                int
}

var fileChanges = map[string]func(arguments) error{
	"create":    func(a arguments) error { return os.WriteFile(a.fresh, []byte(a.text), 0o666) },
	"rewrite":   func(a arguments) error { return os.WriteFile(a.old, []byte(a.text), 0o666) },
	"overwrite": func(a arguments) error { return withFile(a.old, func(fd int) error { return pwrite(fd, a) }) },
	"store":     func(a arguments) error { return withFile(a.old, func(fd int) error { return store(fd, a) }) },
	"punch": func(a arguments) error {
		return withFile(a.old, func(fd int) error {
			return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(a.n), 2)
		})
	},
	"write unlinked": func(a arguments) error {
		return withFile(a.old, func(fd int) error { return errors.Join(unix.Unlink(a.old), pwrite(fd, a)) })
	},
	"truncate":  func(a arguments) error { return unix.Truncate(a.old, int64(a.n*a.n*a.n*a.n)) },
	"chmod":     func(a arguments) error { return chmod(a.old, uint32(0o644|a.n%2*0o111)) },
	"setxattr":  func(a arguments) error { return unix.Lsetxattr(a.old, xattrName, []byte{'0' + byte(a.n)}, 0) },
	"mkdir":     func(a arguments) error { return unix.Mkdir(a.fresh, 0o777) },
	"symlink":   func(a arguments) error { return unix.Symlink(names[a.n], a.fresh) },
	"link":      func(a arguments) error { return unix.Link(a.old, a.fresh) },
	"remove":    func(a arguments) error { return os.Remove(a.old) },
	"rm -r":     func(a arguments) error { return os.RemoveAll(a.old) },
	"rename":    func(a arguments) error { return unix.Rename(a.old, a.fresh) },
	"noreplace": func(a arguments) error { return rename2(a, unix.RENAME_NOREPLACE) },
	"exchange":  func(a arguments) error { return rename2(a, unix.RENAME_EXCHANGE) },
	"ignore": func(a arguments) error {
		return os.WriteFile(path.Dir(a.fresh)+"/.gitignore", []byte(names[a.n]+"\n"), 0o666)
	},
}

func withFile(name string, use func(fd int) error) error {
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(use(fd), unix.Close(fd))
}

func pwrite(fd int, a arguments) error {
	_, err := unix.Pwrite(fd, []byte(a.text), int64(a.n/3))
	return err
}

func store(fd int, a arguments) error {
	size, err := unix.Seek(fd, 0, unix.SEEK_END)
	if err != nil {
		return err
	}
	memory, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	copy(memory, a.text)
	return unix.Munmap(memory)
}

// chmod leaves directories searchable, so that an ordinary user can go on.
func chmod(name string, mode uint32) error {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		mode |= 0o700
	}
	return unix.Chmod(name, mode)
}

func rename2(a arguments, flags uint) error {
	return unix.Renameat2(unix.AT_FDCWD, a.old, unix.AT_FDCWD, a.fresh, flags)
}

func (m *model) changeFile(t *rapid.T) bool {
	name := pick(t, slices.Sorted(maps.Keys(fileChanges)))
	a := arguments{m.somePath(t, true), m.somePath(t, name == "exchange"), pick(t, texts), rapid.IntRange(0, len(names)-1).Draw(t, "n")}
	t.Logf("%s %q %q %.5q %d", name, a.old, a.fresh, a.text, a.n)
	in := func(top string) (errno unix.Errno) {
		errors.As(fileChanges[name](arguments{top + "/" + a.old, top + "/" + a.fresh, a.text, a.n}), &errno)
		return errno
	}
	got, want := in(m.top), in(m.plain)
	if got != want {
		t.Fatalf("%s: got %v, want %v", name, got, want)
	}
	return got == 0
}

// Each script gets a path and a commit.
var gitScripts = []string{
	`git add -A`,
	`git add -- "$1"`,
	`git add -A && git commit -m all`,
	`git commit -am tracked`,
	`git rm -r --cached -f -- "$1"`,
	`git mv -- "$1" a/`,
	`git checkout "$2" -- "$1"`,
	`git reset --mixed "$2"`,
	`git reset --soft "$2"`,
	`git reset --hard "$2"`,
	`git clean -fd`,
	`git stash clear && git stash -u && git stash pop --index`,
	`git cherry-pick --no-commit "$2"`,
}

func (m *model) runGit(t *rapid.T) bool {
	head := m.must(t, m.plain, "git", "rev-parse", "HEAD")
	if !slices.Contains(m.commits, head) {
		m.commits = append(slices.Clip(m.commits), head)
	}
	return m.runScript(t, nil, pick(t, gitScripts), m.somePath(t, true), pick(t, m.commits))
}

// runHeld changes the sandbox through the owner's view, behind the others' caches.
func (m *model) runHeld(t *rapid.T) bool {
	script := pick(t, []string{
		`echo TWO >"$1"`, `echo more >>"$1" && git add -A`, `mv -T "$1" "$2"`, `rm -r "$1" && mkdir "$1"`, `ln "$1" "$2"`,
		`git add -A && git commit -m held`, `git reset --hard`,
	})
	return m.runScript(t, []string{"wtfs", "run", m.name, "--"}, script, m.somePath(t, true), m.somePath(t, false))
}

func (m *model) runScript(t *rapid.T, enter []string, script string, args ...string) bool {
	t.Logf("%s %q", script, args)
	command := append([]string{"sh", "-c", script, "sh"}, args...)
	got, want := m.r.Try(m.top, append(enter, command...)...), m.r.Try(m.plain, command...)
	if got.Code != want.Code {
		t.Fatalf("%s:\n got %+v\nwant %+v", script, got, want)
	}
	if rewrites.MatchString(script) && m.evenOut(t) {
		m.evenOut(t) // the other names of those files
	}
	return got.Code == 0
}

var rewrites = regexp.MustCompile(`--hard|stash|checkout|cherry-pick`)

// evenOut makes anew, on both sides, the files that git made anew on one, and
// reports whether there were any. Git rewrites an unchanged file if its ctime has
// moved to another second, which is chance, and that drops its xattrs and links.
func (m *model) evenOut(t *rapid.T) (found bool) {
	plain := readTree(t, m.plain)
	for name, got := range readTree(t, m.top) {
		want := plain[name].portable()
		if got = got.portable(); got != want && !got.Mode.IsDir() && got.Mode == want.Mode && got.Contents == want.Contents {
			for _, top := range []string{m.top, m.plain} {
				m.must(t, top, "sh", "-ec", `cp -P "$1" anew; mv -T anew "$1"`, "sh", name)
			}
			found = true
		}
	}
	return found
}

// settle ends the cover that one report gives to a missed one.
func (m *model) settle(t *rapid.T) bool {
	rig.Settle(t, m.top, func(args ...string) string { return m.must(t, m.top, append([]string{"git"}, args...)...) })
	return true
}

func (m *model) remount(t *rapid.T) bool {
	before := readTree(t, m.top)
	if pick(t, []bool{false, false, true}) {
		m.wtfs(t, "daemon", "restart")
	} else {
		m.wtfs(t, "unmount", m.name)
		m.wtfs(t, "mount", m.name)
		m.view = ""
	}
	compare(t, "the remounted sandbox", readTree(t, m.top), before, entry.whole)
	return true
}

func (m *model) openView(t *rapid.T) bool {
	m.view = m.wtfs(t, "view", m.name)
	compare(t, m.view, readTree(t, m.view), readTree(t, m.top), entry.whole)
	return true
}

func (m *model) fork(t *rapid.T) bool {
	p := &pair{name: m.newName(), plain: m.copyPlain(t, m.plain), commits: m.commits}
	p.top = m.wtfs(t, "fork", m.name, p.name)
	m.pairs = append(m.pairs, p)
	compare(t, p.top, readTree(t, p.top), readTree(t, m.top), entry.whole)
	return m.switchPair(t)
}

// switchPair goes on with any pair, and may remove the one that it leaves.
func (m *model) switchPair(t *rapid.T) bool {
	left := m.pair
	if m.pair = pick(t, m.pairs); m.pair != left && pick(t, []bool{false, false, true}) {
		m.wtfs(t, "rm", "--force", "--purge", left.name)
		m.pairs = slices.DeleteFunc(m.pairs, func(p *pair) bool { return p == left })
	}
	return true
}

func (m *model) checkpoint(t *rapid.T) bool {
	m.checkpoints = append(m.checkpoints, checkpoint{m.wtfs(t, "checkpoint", m.name), m.copyPlain(t, m.plain), m.commits})
	return true
}

// restore also offers the checkpoint that it makes of the present.
func (m *model) restore(t *rapid.T) bool {
	if len(m.checkpoints) == 0 {
		return !m.checkpoint(t)
	}
	c := pick(t, m.checkpoints)
	var restored api.Restored
	if err := json.Unmarshal([]byte(m.wtfs(t, "--json", "restore", m.name, c.label)), &restored); err != nil {
		t.Fatal(err)
	}
	m.checkpoints = append(m.checkpoints, checkpoint{restored.Undo, m.plain, m.commits})
	m.plain, m.commits = m.copyPlain(t, c.plain), c.commits
	if pick(t, []bool{false, false, true}) {
		m.wtfs(t, "checkpoint", "--delete", m.name, c.label)
		m.checkpoints = slices.DeleteFunc(m.checkpoints, func(have checkpoint) bool { return have.label == c.label })
	}
	return true
}
