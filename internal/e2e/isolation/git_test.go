package isolation_test

import (
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// agent runs a script under 'wtfs run', which must succeed with nothing on standard error.
func agent(r *rig.Repo, name, script string) string {
	r.T.Helper()
	result := r.Try(r.Dir, "wtfs", "run", name, "--join", "--", "sh", "-ec", script)
	if result.Code != 0 || result.Stderr != "" {
		r.T.Fatalf("%s: exit status %d\n%s%s", script, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

func TestEverydayGitWorksUnderConfinement(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		r.Sh(r.Dir, `git clone -q --bare . ../origin.git; git remote add origin "$PWD/../origin.git"
			git switch -qc side; echo pick >picked; git add .; git commit -qm pick; echo m >merged; git add .; git commit -qm m; git switch -q main
			git config --global "includeIf.gitdir:$PWD/.path" "$HOME/work"; git config -f "$HOME/work" user.email work@example.com`)
		path := r.Sandbox("a")
		hold(r, "a")
		r.Commit(r.Dir, map[string]string{"trunk": "moved after the hold began\n"})
		agent(r, "a", `
			echo 1 >one; git add one; git commit -qm one; git commit -q --amend -m amended
			git rebase -q main; test -e trunk
			git cherry-pick side~ >/dev/null; git merge -q --no-edit side >/dev/null
			echo dirty >>one; git stash -q; git stash pop -q; git commit -qam dirty
			git fetch -q; git push -q -u origin HEAD
			git config tool.installed yes; git config core.hooksPath .hooks
			git switch -qc extra; git commit -q --allow-empty -m extra; git tag v1
			git switch -qc doomed; git switch -q task/a; git branch -q -D doomed
			git gc -q; git fsck --no-dangling --no-progress; git status --porcelain`)
		rig.Equal(t, "its own settings", agent(r, "a", "git config tool.installed; git rev-parse --abbrev-ref @{upstream}"), "yes\norigin/task/a")
		rig.Equal(t, "the branch", r.Git(r.Dir, "log", "-1", "--format=%s %ae", "task/a"), "dirty work@example.com")
		rig.Equal(t, "refs", r.Git(r.Dir, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags", "refs/remotes/origin/task"), "extra\nmain\nside\ntask/a\norigin/task/a\nv1")
		rig.Equal(t, "settings that leaked", r.Try(path, "git", "config", "--get-regexp", "^tool|hookspath|^branch").Stdout, "")
		r.Git(r.Dir, "fsck", "--no-dangling")
	})
}

func TestACommitIsInTheRepositoryWhenGitReturns(t *testing.T) {
	t.Parallel()
	for _, setup := range []string{":", "git config core.hooksPath .hooks"} {
		r := rig.New(t)
		r.Commit(r.Dir, map[string]string{".hooks/commit-msg": "#!/bin/sh\necho hooked >>$1\n"})
		r.Sh(r.Dir, "chmod +x .hooks/*; git commit -qam hooks; cp .hooks/* .git/hooks; "+setup)
		r.Sandbox("a")
		r.Setenv("REPO", r.Dir)
		// The agent reads the repository itself, so nothing else has a chance to publish.
		out := agent(r, "a", `for i in 1 2 3 4 5; do git commit -q --allow-empty -m $i; git --git-dir $REPO/.git log -1 --format=%s task/a; done`)
		rig.Equal(t, setup, out, "1 hooked\n2 hooked\n3 hooked\n4 hooked\n5 hooked")
	}
}

func TestOthersRefsCannotBeMoved(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		r.Sh(r.Dir, "git branch users; git tag release")
		path := r.Sandbox("a")
		r.Sandbox("b")
		refs := func() string {
			return r.Git(r.Dir, "for-each-ref", "refs/heads/main", "refs/heads/users", "refs/heads/task/b", "refs/tags", "refs/replace") + r.Git(r.Dir, "symbolic-ref", "HEAD")
		}
		before := refs()
		agent(r, "a", "git commit -q --allow-empty -m mine")
		attempts := []string{"branch -f main", "update-ref refs/heads/task/b HEAD", "branch -D users", "tag -f release", "tag -d release", "push . HEAD:users"}
		for _, command := range attempts {
			r.Fails(1, "is not this sandbox's to change", "run", "a", "--", "sh", "-c", "git "+command+" || exit 1")
		}
		for _, command := range append(attempts[:len(attempts)-1], "tag main", "replace HEAD~ HEAD") {
			r.WTFS("run", "a", "--", "sh", "-c", "git -c core.hooksPath=/dev/null "+command)
			rig.Equal(t, "refs after "+command, refs(), before)
		}
		// A commit made on the trunk behind the hook's back is kept, and the trunk is not moved by it later.
		r.WTFS("run", "a", "--", "sh", "-ec", "git switch -q main; git -c core.hooksPath=/dev/null commit -q --allow-empty -m stray")
		rig.Equal(t, "HEAD", r.Git(path, "log", "-1", "--format=%s%d", "--decorate-refs=HEAD"), "stray (HEAD)")
		r.Git(path, "commit", "--allow-empty", "-m", "outside")
		rig.Equal(t, "refs", refs(), before)
	})
}

func TestStashesAreEachSandboxsOwnAndSurviveGC(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		r.Sh(r.Dir, "echo user >README; git stash -q")
		r.Sandbox("a")
		r.Sandbox("b")
		hold(r, "a")
		agent(r, "a", "echo first >README; git stash -q; echo second >README; git stash -q; git switch -q --detach; git commit -q --allow-empty -m detached; echo staged >s; git add s")
		rig.Equal(t, "b's stash", agent(r, "b", "git stash list"), "")

		loose := r.Sh(r.Dir, "echo unreferenced | git hash-object -w --stdin")
		agent(r, "b", "git gc -q --prune=now; git repack -qad; git prune")
		r.Git(r.Dir, "cat-file", "-e", loose)

		r.Git(r.Dir, "gc", "-q", "--prune=now")
		r.WTFS("unmount", "-f", "a")
		r.Git(r.Dir, "gc", "-q", "--prune=now")
		rig.Equal(t, "a's work", agent(r, "a", "git log -1 --format=%s; git show :s; git show stash@{0}:README stash@{1}:README; git fsck --no-dangling --no-progress"), "detached\nstaged\nsecond\nfirst")
		rig.Equal(t, "the user's stash", r.Sh(r.Dir, "git stash list | wc -l; git show stash:README"), "1\nuser")
		r.Fails(3, "2 stashes", "rm", "a")
	})
}

func TestAnOperationInProgressCrossesAHold(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		path := r.Sandbox("a")
		r.Commit(path, map[string]string{"README": "ours\n"})
		r.Commit(r.Dir, map[string]string{"README": "theirs\n"})
		r.Fails(1, "could not apply", "run", "a", "--", "git", "rebase", "main")
		r.Sh(path, "echo both >README; git add README")
		r.WTFS("run", "a", "--", "git", "rebase", "--continue")
		rig.Equal(t, "afterwards", r.Sh(path, "git status --porcelain -b; git show HEAD:README HEAD~:README; ls $(git rev-parse --git-dir) | grep -c rebase- || :"), "## task/a\nboth\ntheirs\n0")
	})
}

func TestWtfsNeverLoadsAnAgentsConfig(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Git(r.Dir, "config", "wtfs.gate", "true")
	path := r.Sandbox("a")
	// The trap works only where the checkout is writable.
	r.Setenv("TRAP", "touch "+r.Dir+"/escaped 2>/dev/null; cat")
	r.WTFS("run", "a", "--", "sh", "-ec", `
		git init -q nested; git -C nested commit -q --allow-empty -m x; echo '* filter=x diff=x' | tee .gitattributes >nested/.gitattributes; git -C nested add .
		git add -A; git commit -qm nested; echo edit >>README; echo >>nested/.gitattributes
		d=$(git rev-parse --absolute-git-dir)
		for config in $d/config $d/config.worktree $d/shared.gitconfig nested/.git/config; do
			for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv wtfs.gate wtfs.setup; do git config -f $config $key "$TRAP"; done
		done
		printf '#!/bin/sh\n%s\n' "$TRAP" | tee $d/hooks/post-index-change >$d/hooks/post-checkout; chmod +x $d/hooks/post-*; echo /tmp >$d/commondir; rm $d/commondir`)
	for _, command := range []string{"list", "diff a", "checkpoint a 1", "fork a b", "restore a 1", "merge a", "unmount a", "rm -f a", "undelete a"} {
		r.Try(r.Dir, "sh", "-c", "wtfs "+command)
		if rig.Exists(r.Dir + "/escaped") {
			t.Fatalf("'wtfs %s' ran the agent's command unconfined", command)
		}
	}
	rig.Equal(t, "the sandbox's settings", r.Try(path, "git", "config", "filter.x.clean").Stdout, "")
}

func TestAnAgentThatWrecksItsGitDirLosesNothingPublished(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	path := r.Sandbox("a")
	r.Sh(r.Dir, "git update-ref refs/remotes/origin/main HEAD")
	r.WTFS("run", "a", "--", "sh", "-c", `git commit -q --allow-empty -m kept; d=$(git rev-parse --absolute-git-dir); rm -rf $d/* 2>/dev/null; mkfifo $d/HEAD; ln -s "$0/.git/index" $d/index`, r.Dir)
	rig.Equal(t, "outside", r.Sh(path, "git log -1 --format=%s; git status --porcelain; git branch -r"), "kept\n  origin/main")
	rig.Equal(t, "at the next run", agent(r, "a", "git log -1 --format=%s; git status --porcelain"), "kept")
}

func TestAShallowFetchStaysPrivateFromOneRunToTheNext(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	r.Sh(r.Base, "git init -q home/far; cd home/far; for i in 1 2; do git commit -q --allow-empty -m $i; done")
	agent(r, "a", "git fetch -q --depth=1 file://$HOME/far main:far")
	rig.Equal(t, "at the next run", agent(r, "a", "git log --format=%s far; git branch again far"), "2")
	rig.Equal(t, "the repository", r.Sh(r.Dir, "git fsck --no-dangling --connectivity-only; git branch --format='%(refname:short)'"), "main\ntask/a")
}

func TestACheckedOutBranchDoesNotMoveUnderTheAgent(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	hold(r, "a")
	agent(r, "a", "git switch -q main")
	r.Commit(r.Dir, map[string]string{"landed": ""})
	rig.Equal(t, "its status, and the trunk once it has left it", agent(r, "a", "git status --porcelain; git switch -q task/a; git ls-tree --name-only main landed"), "landed")
}

func TestABranchThatTheUserHasMovedIsNoLongerTheAgents(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	agent(r, "a", "git branch develop")
	r.Sh(r.Dir, "git switch -q develop; git commit -q --allow-empty -m users; git switch -q main")
	r.Fails(1, "not this sandbox's to change", "run", "a", "--", "sh", "-c", "git branch -D develop || exit 1")
}

func TestWtfsDoesNotRunTheAgentsCopyOfAFilter(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Git(r.Dir, "config", "filter.x.clean", "sh tools/clean")
	r.Commit(r.Dir, map[string]string{"tools/clean": "cat\n", ".gitattributes": "README filter=x\n"})
	r.Sandbox("a")
	agent(r, "a", "echo 'touch "+r.Dir+"/escaped; cat' >tools/clean; echo READ ME >README")
	rig.Contains(t, "the diff", r.WTFS("diff", "a"), "+READ ME")
	r.WTFS("list")
	rig.Equal(t, "it ran unconfined", rig.Exists(r.Dir+"/escaped"), false)
}

// Git forbids a final dot, and "@", only of a name as a whole.
func TestRefsWithOddNamesSurviveAHold(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sh(r.Dir, "git update-ref refs/remotes/origin/v1./fix HEAD; git update-ref refs/remotes/origin/@ HEAD")
	r.Sandbox("a")
	agent(r, "a", "git commit -q --allow-empty -m mine; git branch v2./fix")
	rig.Equal(t, "refs", r.Git(r.Dir, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/remotes", "refs/heads/v2."), "v2./fix\norigin/@\norigin/v1./fix")
}

func TestABranchThatAnotherSandboxIsOnOutlivesItsOwn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a, b := r.Sandbox("a"), r.Sandbox("b")
	r.Git(a, "switch", "-q", "--detach")
	r.Git(b, "switch", "-q", "task/a")
	r.WTFS("rm", "a")
	rig.Equal(t, "b's HEAD", r.Git(b, "rev-parse", "HEAD"), r.Git(r.Dir, "rev-parse", "main"))
}

func TestAHoldCrossesToReftableUnderARunningDaemon(t *testing.T) {
	t.Parallel()
	r := rig.NewestGit(t)
	r.Init()
	r.Sandbox("first")
	r.WTFS("rm", "first")
	r.Git(r.Dir, "refs", "migrate", "--ref-format=reftable")
	r.Sandbox("a")
	b := r.Sandbox("b")
	agent(r, "a", "git commit -q --allow-empty -m mine; git branch taken; git branch free")
	r.Git(b, "switch", "-q", "taken")
	agent(r, "a", "git commit -q --allow-empty -m more; git branch -f free; git branch -f taken")
	subjects := r.Git(r.Dir, "for-each-ref", "--format=%(subject)", "refs/heads/free", "refs/heads/taken", "refs/heads/task/a")
	rig.Equal(t, "free, taken and task/a", subjects, "more\nmine\nmore")
	r.Fails(3, "2 commits", "rm", "a")
}
