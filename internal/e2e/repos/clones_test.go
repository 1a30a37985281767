package repos

import (
	"os"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestPartialCloneFetchesInBatches(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		script(r, r.Base, origin+`(cd origin && for i in $(seq 200); do echo $i >src/$i; done && save && echo more >README && save)
			git clone -q --no-checkout --filter=blob:none "file://$B/origin" repo
			git -C repo config remote.origin.uploadpack "echo >>$B/fetches; git-upload-pack"`)
		rig.Contains(t, "progress", r.Try(r.Dir, "wtfs", "new", "a").Stderr, `fetching objects 1 to 208 of 208 from "origin"`)
		rig.Must(t, os.Rename(r.Base+"/origin", r.Base+"/away"))
		rig.Equal(t, "files", len(describe(t, r.WTFS("path", "a"))), 212)
		r.Sandbox("b")
		rig.Equal(t, "fetches", lines(t, r.Base+"/fetches"), 1)

		r.Fails(1, "try again when that remote can be reached", "new", "older", "--from", "HEAD~")
		rig.Equal(t, "fetches with the remote gone", lines(t, r.Base+"/fetches"), 2)
		rig.Equal(t, "sandboxes", len(r.States()), 2)
	})
}

func TestSparseCheckoutInASandbox(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(_ *testing.T, r *rig.Repo) {
		script(r, r.Base, "start repo && git sparse-checkout set doc")
		sandbox, plain := newAndCompare(r, "a"), r.Base+"/plain-a"
		for _, command := range []string{"git sparse-checkout set src/lib", "git sparse-checkout disable"} {
			r.Sh(sandbox, command)
			r.Sh(plain, command)
			compare(r, sandbox, plain)
		}
		r.Git(r.Dir, "sparse-checkout", "set", "src")
		newAndCompare(r, "b")
		r.WTFS("rm", "a")
	})
}

func TestSeparateGitDirsCheckoutIsGuarded(t *testing.T) {
	t.Parallel()
	r := rig.Empty(t)
	script(r, r.Base, `start repo --separate-git-dir "$B/elsewhere"`)
	result := r.Try(r.Dir, "wtfs", "run", "a", "--", "touch", r.Dir+"/stray")
	rig.Contains(t, "a write to the main checkout", result.Stderr, "Read-only file system")
}

func TestRepositoryWithNoCommit(t *testing.T) {
	t.Parallel()
	r := rig.Empty(t)
	r.Git(r.Base, "init", "-q", r.Dir)
	r.Fails(1, "make a first commit", "new", "a")
}

func TestTreesThatGitRefuses(t *testing.T) {
	r := newRepo(t, "")
	const helpers = `raw() { printf '%s %s\0' "$1" "$2"; git rev-parse "$3" | tr a-f A-F | basenc --base16 -d; }
		tree() { git hash-object -w -t tree --literally --stdin; }
		file() { raw 100644 "$1" HEAD:README; }
		`
	for _, c := range []struct{ name, entries string }{
		{"dot-dot", "raw 40000 .. HEAD:src"},
		{"dot-git", "raw 40000 .git HEAD:src"},
		{"nested-upper-case", `raw 40000 a "$(file .GIT | tree)"`},
		{"short-name", "file git~1"},
		{"trailing-dot", "file '.git. '"},
		{"linked-gitmodules", "raw 120000 .gitmodules HEAD:link"},
	} {
		commit := r.Sh(r.Dir, helpers+`git commit-tree -m bad "$(`+c.entries+` | tree)"`)
		r.Fails(1, "git too refuses", "new", c.name, "--from", commit)
		rig.Contains(t, "git, of "+c.name, r.Try(r.Dir, "git", "worktree", "add", "--detach", "../"+c.name, commit).Stderr, "invalid path")
	}
	for _, c := range []struct{ name, entries, says string }{
		{"twice", "(file a; file a)", "repeated"},
		{"link-and-directory", "(raw 120000 a HEAD:link; raw 40000 a HEAD:src)", "repeated"},
		{"slash", "file a/b", "invalid"},
		{"tree-as-file", "raw 100644 a HEAD:src", "not a blob"},
		{"bomb", `(t=$(file f | tree); for i in $(seq 12); do t=$(for n in 0 1 2 3; do raw 40000 $n $t; done | tree); done; raw 40000 a $t)`, "limit of 10000000"},
	} {
		r.Fails(1, c.says, "new", c.name, "--from", r.Sh(r.Dir, helpers+`git commit-tree -m bad "$( `+c.entries+` | tree)"`))
	}
	rig.Equal(t, "sandboxes", len(r.States()), 0)
}

func TestPostCheckoutHookInTheConfig(t *testing.T) {
	t.Parallel()
	r := rig.NewestGit(t)
	script(r, r.Base, `start repo && git config hook.note.event post-checkout && git config hook.note.command 'echo >hook.o'`)
	rig.Contains(t, "what the hook was told", rig.Read(t, newAndCompare(r, "a")+"/hook.o"), r.Git(r.Dir, "rev-parse", "HEAD")+" 1")
}
