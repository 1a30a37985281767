package warm_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func untracked(r *rig.Repo, dir string, options ...string) []string {
	return strings.FieldsFunc(r.Git(dir, append([]string{"ls-files", "-z", "--others"}, options...)...), func(c rune) bool { return c == 0 })
}

func TestIncludesWhatGitFindsBothIgnoredAndMatched(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		r.Commit(r.Dir, map[string]string{".gitignore": "*.o\nbuild/\n.env*\nnode_modules\ncache/*\n!cache/keep\n:*\n", "cache/keep": "", "src/.gitignore": "gen\n"})
		for _, name := range []string{
			".env", ".env.local", "src/.env", "new/deep/.env", "new/notes", "src/a.o", "src/lib/c.o", "src/gen/x/y", "src/gen.txt", "build/a.o", "build/log",
			"build/sub/b.o", "build.o", "node_modules/m/.env", "node_modules/m/index.js", "node_modules/.cache/x", "cache/one", "cache/two/three", "only/x.o",
			":odd\nname *", "sp ace.o", "größe.o", "\xff.o", ".venv/bin/python", ".venv/pyvenv.cfg",
		} {
			rig.Write(t, r.Dir+"/"+name, name)
		}
		rig.Write(t, r.Dir+"/.venv/.gitignore", "*\n")
		ignored := untracked(r, r.Dir, "--ignored", "--exclude-standard")
		for i, patterns := range []string{
			".env", "/.env*\n!.env.local", "*.o\n!/src/lib/*.o", "*", "node_modules/*\n!node_modules/.cache", "src/\nnew", "cache\n.venv/", "build/**/b.o\n\\:*", "# nothing",
		} {
			rig.Write(t, r.Dir+"/.worktreeinclude", patterns)
			want := slices.DeleteFunc(untracked(r, r.Dir, "--ignored", "--exclude-from=.worktreeinclude"), func(name string) bool { return !slices.Contains(ignored, name) })
			dir := r.Sandbox(string(rune('a' + i)))
			sameLines(t, patterns, untracked(r, dir), want)
			rig.Equal(t, "anything is included", len(want) > 0, patterns != "# nothing")
			rig.Equal(t, "status", status(r, dir), "")
		}
	})
}

func TestPatternsAsEditorsSaveThem(t *testing.T) {
	r := including(t, ".env", "é/")
	r.Sh(r.Dir, "echo secret >.env; mkdir é; echo x >é/x")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(".env\r\né/\r\n")
	rig.Must(t, err)
	for name, patterns := range map[string]string{"crlf": ".env\r\né/\r\n", "cr": ".env\ré/\r", "bom": "\ufeff.env\né/", "blank": "\n\n.env  \r\n\r\né/\r", "utf16": utf16} {
		rig.Write(t, r.Dir+"/.worktreeinclude", patterns)
		sameLines(t, name, untracked(r, r.Sandbox(name)), []string{".env", "é/x"})
	}
	rig.Write(t, r.Dir+"/.worktreeinclude", utf16[2:])
	r.Fails(1, "not UTF-8", "new", "bad")
	r.Sh(r.Dir, "rm .worktreeinclude; mkfifo .worktreeinclude")
	r.Fails(1, "not a regular file", "new", "bad")
	rig.Equal(t, "state of the sandbox that failed", r.States()["bad"], "")
}

func TestEditingAnIncludedFileChangesNoOtherCopy(t *testing.T) {
	r := including(t, ".env*", "deps")
	r.Sh(r.Dir, `echo main >.env; echo main >.env.real; ln -s "$PWD/.env.real" .env.link; mkdir -p deps/m; echo main >deps/m/x; ln deps/m/x deps/m/y`)
	before := describe(t, r.Dir, withAll)
	a, b := r.Sandbox("a"), r.Sandbox("b")
	untouched := describe(t, b, withModes|withFileTimes)
	r.Sh(a, "echo a >>.env; echo a >.env.link; chmod 0 deps/m/x; rm deps/m/y; mv deps/m deps/n")
	rig.Equal(t, "the edits", r.Sh(a, "cat .env .env.real"), "main\na\na")
	sameLines(t, "the main checkout", describe(t, r.Dir, withAll), before)
	sameLines(t, "a sibling", describe(t, b, withModes|withFileTimes), untouched)
	sameLines(t, "a later sandbox", describe(t, r.Sandbox("c"), withModes|withFileTimes), untouched)
}

func TestWhatTheCommitTracksWinsAndWhatItDoesNotIgnoreStaysOut(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit(r.Dir, map[string]string{"conf.o/x": "", "deps/tracked": "old\n", "out": "a file\n", ".gitignore": "deps/*.js\nkeep\nout/\n"})
	r.Sh(r.Dir, "git tag old; git rm -rq conf.o deps out")
	include(r, ".env", "deps", "out", "conf.o", "keep")
	r.Sh(r.Dir, "mkdir deps out new; echo new | tee .env deps/tracked deps/m.js out/x conf.o new/.env new/keep")

	result := r.Try(r.Dir, "wtfs", "new", "a", "--from", "old")
	rig.Contains(t, "notice", result.Stderr, "left out .env, new/.env, which this commit does not ignore")
	dir := strings.TrimSpace(result.Stdout)
	sameLines(t, "included", untracked(r, dir), []string{"deps/m.js", "new/keep"})
	rig.Equal(t, "tracked files", r.Sh(dir, "cat deps/tracked out conf.o/x"), "old\na file")
	rig.Equal(t, "status", status(r, dir), "")
	r.WTFS("fsck")
	r.WTFS("rm", "a")

	r.Sh(r.Dir, "mkdir -p .git/info; echo .env >>.git/info/exclude")
	sameLines(t, "included as the notice advises", untracked(r, r.Sandbox("b", "--from", "old")), []string{".env", "deps/m.js", "new/.env", "new/keep"})
}

func TestSandboxesAndWorktreesInsideAnIncludedDirectoryAreNotCopied(t *testing.T) {
	r := including(t, ".claude/")
	r.Sh(r.Dir, `mkdir .claude; echo {} >.claude/settings.json; mkfifo .claude/pipe; git config wtfs.root .claude/worktrees
		git worktree add -q .claude/mine; git init -q .claude/clone`)
	r.Sandbox("a")
	dir := r.Sandbox("feat/b")
	rig.Equal(t, "included", r.Sh(dir, "ls .claude; ls -A .claude/clone"), "clone\nsettings.json\n.git")
}

func TestSecretsKeepTheirModes(t *testing.T) {
	r := including(t, "*.key")
	r.Sh(r.Dir, "mkdir vault; echo s | tee a.key vault/b.key src/lib/c.key; chmod 600 a.key; chmod 700 vault; chmod 750 src/lib")
	rig.Equal(t, "modes", r.Sh(r.Sandbox("a"), "stat -c %a a.key vault src src/lib"), "600\n700\n755\n750")
	rig.Equal(t, "state that others can read", r.Sh(r.Dir+"/.git/wtfs", "find layers include -perm /077"), "")
}

func TestAnUnreadableFileIsNamedAndComesOnceItCanBeRead(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can read everything")
	}
	r := including(t, "deps")
	r.Sh(r.Dir, "mkdir -p deps/closed; echo x | tee deps/a deps/b deps/closed/c; chmod 0 deps/b deps/closed")
	rig.Contains(t, "notice", r.Try(r.Dir, "wtfs", "new", "a").Stderr, "left out deps/b, deps/closed, which you may not read")
	r.Sh(r.Dir, "chmod 700 deps/b deps/closed")
	sameTree(t, r.Sandbox("b")+"/deps", r.Dir+"/deps", withAll)
}

func TestIncludedFilesAreNeitherWorkNorTheSandboxsDisk(t *testing.T) {
	r := including(t, "deps")
	fill(t, r.Dir+"/deps", 10)
	rig.Write(t, r.Sandbox("a")+"/deps/mine", "12345")
	rig.Contains(t, "list", r.WTFS("list", "--json"), `"disk_bytes":5}`)
	r.WTFS("run", "b", "--", "test", "-f", "deps/p0/f9.js")
	r.WTFS("prune")
	rig.Equal(t, "sandboxes", len(rig.JSON[[]api.Sandbox](r, "list")), 1)
}

func TestWithoutPatternsNothingIsAskedOrStored(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	runs := spyOnGit(r)
	r.Sandbox("a")
	rig.Equal(t, "git was spied on", runs("update-ref"), 1)
	rig.Equal(t, "listings", runs("ls-files")+runs("check-ignore"), 0)
	rig.Equal(t, "files", r.Sh(r.Dir+"/.git/wtfs", "find . -name include -o -name mtimes"), "")
}
