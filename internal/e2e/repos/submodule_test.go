package repos

import (
	"os"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// withSubmodules has vendor/lib and, in that, deep/inner. Their remotes are gone.
func withSubmodules(t *testing.T) *rig.Repo {
	t.Helper()
	t.Parallel()
	r := rig.Empty(t)
	script(r, r.Base, submodules+`rm -rf "$B/lib" "$B/inner" && git config wtfs.gate 'test -f vendor/lib/deep/inner/README'`)
	return r
}

func TestChangesInSubmodulesAreWork(t *testing.T) {
	r := withSubmodules(t)
	sandbox := r.Sandbox("a")
	inner := sandbox + "/vendor/lib/deep/inner"
	rig.Write(t, inner+"/new", "x\n")
	r.Fails(3, "vendor/lib/deep/inner/new", "merge", "a")
	r.Fails(3, "1 uncommitted file", "rm", "a")

	r.Git(inner, "stash", "-uq")
	r.Fails(3, `commits in submodule "vendor/lib/deep/inner"`, "rm", "a")
	r.Git(inner, "stash", "drop", "-q")

	r.Git(inner, "commit", "-q", "--allow-empty", "-m", "no file changes")
	r.Fails(3, "vendor/lib/deep/inner", "merge", "a")
	r.Git(inner, "checkout", "-q", "HEAD~")
	r.WTFS("rm", "a")
	rig.Equal(t, "the user's checkout", r.Git(r.Dir, "status", "--porcelain"), "")
}

func TestMergedSubmoduleCommitsAreNotLost(t *testing.T) {
	r := withSubmodules(t)
	r.WTFS("run", "a", "--", "sh", "-ec", "cd vendor/lib && echo more >>README && git commit -qam more && cd ../.. && git commit -qam update")
	sandbox := r.WTFS("path", "a")
	commit := r.Git(sandbox+"/vendor/lib", "rev-parse", "HEAD")
	r.WTFS("merge", "a")
	rig.Equal(t, "the trunk's gitlink", r.Git(r.Dir, "rev-parse", "main:vendor/lib"), commit)
	r.Fails(3, `1 commit in submodule "vendor/lib"`, "rm", "a", "--purge")
	rig.Contains(t, "the notice", r.Try(r.Dir, "wtfs", "new", "early").Stderr, "your clone of it lacks commit")

	// The trunk's history needs it even when nothing in the submodule leads to it.
	r.Sh(sandbox, "git -C vendor/lib checkout -q HEAD~ && git commit -qam back")
	r.WTFS("merge", "a")
	r.Fails(3, `1 commit in submodule "vendor/lib"`, "rm", "a", "--purge")

	r.Sh(r.Dir, "git -C "+sandbox+"/vendor/lib branch more "+commit+" && git -C vendor/lib fetch -q --no-recurse-submodules "+sandbox+"/vendor/lib more:more")
	r.WTFS("rm", "a", "--purge")
	r.Git(r.Dir+"/vendor/lib", "fsck", "--no-dangling", commit)
}

func TestSubmodulesSurviveForkUndeleteAndGC(t *testing.T) {
	r := withSubmodules(t)
	sandbox := r.Sandbox("a")
	r.Sh(r.Dir+"/vendor/lib", `git checkout -q --orphan other && git rm -qr --cached . && git commit -q --allow-empty -m other
		git for-each-ref --format='option no-deref%0adelete %(refname)' refs/remotes refs/heads/main | git update-ref --stdin
		git reflog expire --expire=now --all && git gc -q --prune=now`)
	r.Sh(sandbox+"/vendor/lib", "echo more >>README && git commit -qam more")
	fork := r.WTFS("fork", "a", "b")
	r.Sh(fork+"/vendor/lib", "git commit -q --allow-empty -m fork")
	r.WTFS("rm", "a", "--force")
	r.WTFS("undelete", "a")
	rig.Equal(t, "the submodule's log", r.Git(sandbox+"/vendor/lib", "log", "--format=%s"), "more\nchange\nfirst")
	rig.Equal(t, "a file that was never read", rig.Read(t, sandbox+"/vendor/lib/doc/manual"), "manual\n")
	rig.Equal(t, "the path, asked from a submodule", r.Run(sandbox+"/vendor/lib/deep/inner", "wtfs", "path", "b"), fork)
}

func TestUninitialisedAndEmbeddedSubmodules(t *testing.T) {
	r := newRepo(t, `(start ../lib) && git submodule -q add ../lib unused && git clone -q ../lib byhand && git submodule -q add ../lib byhand
		save && git submodule -q deinit unused`)
	sandbox := r.Sandbox("a")
	rig.Equal(t, "in the uninitialised one", r.Run(sandbox, "ls", "-A", "unused"), "")
	rig.Equal(t, "in the one cloned by hand", rig.Read(t, sandbox+"/byhand/README"), "read\nme\n")
	r.WTFS("run", "a", "--", "git", "-C", "byhand", "fsck")

	// Git reports neither of these, and nothing else has them.
	rig.Write(t, sandbox+"/unused/notes", "x\n")
	r.Fails(3, "1 uncommitted file", "rm", "a")
	rig.Must(t, os.Remove(sandbox+"/unused/notes"))
	script(r, sandbox, "(start nested) && save 2>/dev/null")
	r.Fails(3, "nested/", "merge", "a", "--no-gate")
}

func TestAgentsSubmoduleConfigStaysInside(t *testing.T) {
	r := withSubmodules(t)
	sandbox := r.Sandbox("a")
	r.WTFS("run", "a", "--", "sh", "-ec", `cd vendor/lib && dir=$(git rev-parse --git-dir)
		git config core.fsmonitor "touch $0/marker #" && git config filter.x.clean "touch $0/marker"
		echo '* filter=x' >>.gitattributes
		git branch config && git branch hooks/config
		mkdir "$dir/refs/x" && cp "$dir/config" "$dir/refs/x/config" && cp "$dir/config" "$dir/hooks"
		echo /elsewhere >>"$dir/objects/info/alternates"`, r.Dir)
	r.Fails(3, "1 uncommitted file", "rm", "a")
	rig.Equal(t, "the agent's command ran outside", rig.Exists(r.Dir+"/marker"), false)
	rig.Equal(t, "its settings in the admin dir", r.Try(r.Dir, "grep", "-rlE", "marker|elsewhere", ".git/worktrees").Stdout, "")
	rig.Equal(t, "its branches", strings.Join(strings.Fields(r.Git(sandbox+"/vendor/lib", "for-each-ref", "--format=%(refname:short)", "refs/heads")), " "),
		"config hooks/config main")
}

func TestSubmoduleThatAnAgentClones(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(_ *testing.T, r *rig.Repo) {
		r.Setenv("GIT_DEFAULT_REF_FORMAT", "reftable") // older gits ignore it
		script(r, r.Base, `(start lib --object-format=sha256) && start repo --object-format=sha256
			git submodule -q add "$B/lib" lib && save && git submodule -q deinit lib`)
		sandbox := r.Sandbox("a")
		r.WTFS("run", "a", "--", "git", "submodule", "-q", "update", "--init")
		r.Git(sandbox, "status")
		r.WTFS("run", "a", "--", "sh", "-ec", "git -C lib commit -q --allow-empty -m more && git commit -qam update")
		r.WTFS("merge", "a", "--no-gate")
		r.Fails(3, `has 1 commit in submodule "lib"`, "rm", "a")
	})
}

func TestGitCanMoveRemoveAndResetSubmodules(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		script(r, r.Base, `(start lib) && start repo && git submodule -q add "$B/lib" one && git submodule -q add "$B/lib" two && save`)
		sandbox := r.Sandbox("a")
		r.Sh(sandbox, "git reset -q --hard --recurse-submodules && git mv one moved && git rm -q two && git commit -qm move")
		r.WTFS("run", "a", "--", "sh", "-ec", "git -C moved commit -q --allow-empty -m held && git commit -qam update && git reset -q --hard --recurse-submodules")

		fork := r.WTFS("fork", "a", "b")
		r.Sh(fork+"/moved", "echo more >>README && git commit -qam forked")
		r.Sh(sandbox, "rm -r moved && git submodule -q update")
		rig.Equal(t, "status", r.Git(sandbox, "status", "--porcelain"), "")
		rig.Equal(t, "the submodule's log", r.Git(sandbox+"/moved", "log", "--format=%s"), "held\nfirst")
		rig.Equal(t, "the fork's", r.Git(fork+"/moved", "log", "--format=%s"), "forked\nheld\nfirst")
	})
}

func TestOverlookedEditsInSubmodulesAreWork(t *testing.T) {
	for mark, dir := range map[string]string{"assume-unchanged": "vendor/lib", "skip-worktree": "vendor/lib/deep/inner"} {
		t.Run(mark, func(t *testing.T) {
			r := withSubmodules(t)
			r.WTFS("run", "a", "--", "sh", "-ec", "cd "+dir+" && git update-index --"+mark+" README tool && echo hidden >README")
			if _, kept := r.States()["a"]; !kept {
				t.Fatal("the temporary sandbox was removed with its edit")
			}
			r.Fails(3, "1 uncommitted file", "rm", "a")
			r.Fails(3, dir+"/README", "merge", "a")

			r.WTFS("mount", "a")
			sub := r.WTFS("path", "a") + "/" + dir
			rig.Equal(t, "what git sees after that", r.Git(sub, "status", "--porcelain"), "")
			// A mark alone is not work, nor is an absent file, as in a sparse checkout.
			r.Sh(sub, "git show HEAD:README >README && rm tool")
			r.WTFS("rm", "a")
		})
	}
}

func TestWtfsDoesNotRunTheAgentsCopyOfASubmodulesFilter(t *testing.T) {
	r := withSubmodules(t)
	r.Git(r.Dir, "config", "--global", "filter.x.clean", "sh clean")
	r.Sandbox("a")
	r.WTFS("run", "a", "--", "sh", "-ec", `cd vendor/lib/deep/inner; echo 'README filter=x' >.gitattributes
		echo 'touch `+r.Dir+`/escaped; cat' >clean; printf 'READ\nME\n' >README`)
	r.Fails(3, "vendor/lib/deep/inner/README", "merge", "a")
	rig.Equal(t, "it ran unconfined", rig.Exists(r.Dir+"/escaped"), false)
}
