package warm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func inPlace(r *rig.Repo, name, script string) string {
	r.T.Helper()
	return r.WTFS("run", name, "--in-place", "--", "sh", "-ec", script)
}

const makefile = `app: src/a.o src/b.o src/lib/c.o
	@cat $^ >$@; echo $@
%.o: %.c
	@cat $< >$@; echo $@
`

func withMake(t *testing.T) *rig.Repo {
	r := including(t, "*.o", "app")
	r.Commit(r.Dir, map[string]string{"Makefile": makefile})
	return r
}

// rebuilt runs make twice, and returns what the first run made and what app then holds.
func rebuilt(r *rig.Repo, name string) string {
	r.T.Helper()
	return strings.Join(strings.Fields(inPlace(r, name, "make -s 2>&1; make -q; cat app")), " ")
}

func TestMakeRebuildsExactlyWhatIsStale(t *testing.T) {
	r := withMake(t)
	r.Commit(r.Dir, map[string]string{"src/a.c": "int A;\n"})
	r.Sh(r.Dir, "make; wtfs new same; wtfs new older --from HEAD~")
	rig.Equal(t, "at the same commit", rebuilt(r, "same"), "int A; int b; int c;")
	rig.Equal(t, "from an older commit", rebuilt(r, "older"), "src/a.o app int a; int b; int c;")

	r.Sh(r.Dir, "echo 'int B;' >src/b.c; make; wtfs new clean; wtfs new dirty --dirty")
	rig.Equal(t, "when the checkout was dirty and had just been built", rebuilt(r, "clean"), "src/b.o app int A; int b; int c;")
	rig.Equal(t, "with --dirty", rebuilt(r, "dirty"), "int A; int B; int c;")

	r.Sh(r.Dir, "git update-index --assume-unchanged src/b.c; wtfs new assumed")
	rig.Equal(t, "when git assumes the edited file unchanged", rebuilt(r, "assumed"), "src/b.o app int A; int b; int c;")

	r.Sh(r.Dir, "git update-index --no-assume-unchanged src/b.c; git checkout -q src/b.c; wtfs new behind")
	rig.Equal(t, "when the checkout's own build is stale", rebuilt(r, "behind"), "src/b.o app int A; int b; int c;")

	r.WTFS("daemon", "stop", "--force")
	rig.Equal(t, "after a restart", rebuilt(r, "same"), "int A; int b; int c;")
}

func TestSourcesKeepTheirTimesOnlyIfIdentical(t *testing.T) {
	r := including(t, "*.o")
	r.Sh(r.Dir, "ln -s README same; ln -s README link; git config filter.upper.clean 'tr A-Z a-z'")
	r.Commit(r.Dir, map[string]string{
		".gitattributes": "*.txt text\n*.up filter=upper\n", "eol.txt": "a\r\n", "filtered.up": "ABC\n", "gone/x": "", "extra/x": "", "objects/x": "", "touched": "t",
	})
	r.Sh(r.Dir, "ln -sfn READ_U link; echo 'int B;' >src/b.c; rm gone/x; touch extra/new objects/x.o touched; touch -d tomorrow late.o")
	dir := r.Sandbox("a")
	for _, name := range []string{"README", "same", "touched", "src", "src/a.c", "src/lib", "src/lib/c.c", "objects", "objects/x.o", "late.o", "."} {
		rig.Equal(t, "mtime of "+name, mtime(t, dir+"/"+name), mtime(t, r.Dir+"/"+name))
	}
	for _, name := range []string{"link", "src/b.c", "eol.txt", "filtered.up", "gone", "gone/x", "extra"} {
		if mtime(t, dir+"/"+name) <= mtime(t, dir+"/late.o") {
			t.Errorf("%s differs from the checkout's, and is not newer than the output", name)
		}
	}
	rig.Equal(t, "files whose stat data differs from the index's", r.Git(dir, "-c", "core.fsmonitor=", "diff-files", "--name-only"), "")
	rig.Equal(t, "status after a same-size edit that keeps the mtime",
		r.Sh(dir, "touch -r README t.o; echo READ ME >README; touch -r t.o README; git status --porcelain"), " M README")
}

func TestADifferingSourceIsNotDatedInTheSameSecond(t *testing.T) {
	r := including(t, "*.o")
	r.Sandbox("start")
	dir := r.Sh(r.Dir, "echo 'int B;' >src/b.c; echo x >src/b.o; wtfs new a")
	got := mtime(t, dir+"/src/b.c")
	if got/1e9 <= mtime(t, r.Dir+"/src/b.c")/1e9 || got > time.Now().UnixNano() {
		t.Errorf("got the mtime %d, want one in a later second than the checkout's, and not in the future", got)
	}
}

// useCargo finds the toolchain now, since rustup would look for it in the test's home.
func useCargo(t *testing.T, r *rig.Repo) {
	root, err := exec.Command("rustc", "--print", "sysroot").Output()
	if err != nil && os.Geteuid() != 0 {
		t.Skip("NOT TESTED: this user cannot run rustc")
	}
	rig.Must(t, err)
	r.Setenv("PATH", filepath.Dir(rig.Binary)+":"+strings.TrimSpace(string(root))+"/bin:"+os.Getenv("PATH"))
	r.Setenv("CARGO_INCREMENTAL", "0")
}

func TestCargoRebuildsExactlyWhatIsStale(t *testing.T) {
	r := including(t, "target/")
	useCargo(t, r)
	crate := func(name string) string {
		return "[package]\nname = \"" + name + "\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"
	}
	r.Commit(r.Dir, map[string]string{
		"Cargo.toml":     crate("app") + "[dependencies]\none = { path = \"one\" }\ntwo = { path = \"two\" }\n[profile.dev]\ndebug = false\n",
		"src/main.rs":    `fn main() { println!("={}{}", one::N, two::N) }`,
		"one/Cargo.toml": crate("one"), "one/src/lib.rs": "pub const N: u8 = 1;\n",
		"two/Cargo.toml": crate("two"), "two/src/lib.rs": "pub const N: u8 = 2;\n",
	})
	r.Sh(r.Dir, "cargo generate-lockfile --offline; git add -A; git commit -qm lock")
	r.Commit(r.Dir, map[string]string{"one/src/lib.rs": "pub const N: u8 = 3;\n"})
	compiled := func(name string) string {
		var words []string
		for _, match := range regexp.MustCompile(`(?m)(?:Compiling |^=)(\w+)`).FindAllStringSubmatch(inPlace(r, name, "cargo run --offline 2>&1"), -1) {
			words = append(words, match[1])
		}
		slices.Sort(words)
		return strings.Join(words, " ")
	}
	r.Sh(r.Dir, "cargo build --offline; wtfs new same; wtfs new older --from HEAD~")
	rig.Equal(t, "at the same commit", compiled("same"), "32")
	rig.Equal(t, "from an older commit", compiled("older"), "12 app one")
	r.Sh(r.Dir, "sed -i s/2/4/ two/src/lib.rs; cargo build --offline; wtfs new clean; wtfs new dirty --dirty")
	rig.Equal(t, "when the checkout was dirty and had just been built", compiled("clean"), "32 app two")
	rig.Equal(t, "with --dirty", compiled("dirty"), "34")
}
