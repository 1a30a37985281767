package lifecycle_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestWhatCountsAsWork(t *testing.T) {
	const commit = "echo 1 >file; git add file; git commit -qm one; echo 2 >>file; git commit -qam two; "
	for _, c := range []struct{ name, inSandbox, inCheckout, work string }{
		{"nothing", ":", ":", ""},
		{"ignored files", "mkdir build; touch build/x a.o", ":", ""},
		{"an edit undone", "cp README x; echo >README; mv x README", ":", ""},
		{"an edit", "echo >README", ":", "1 uncommitted file"},
		{"an untracked file, whatever the settings", "touch new", "git config status.showUntrackedFiles no", "1 uncommitted file"},
		{"only staged", "echo >README; git add README; git show HEAD:README >README", ":", "1 uncommitted file"},
		{"an edit that git overlooks", "git update-index --skip-worktree README src/a.c; echo local >README", ":", "told to overlook in README;"},
		{"a bisection", "git bisect start", ":", "a bisect in progress"},
		{"a stash", "echo >README; git stash -q", ":", "1 stash"},
		{"another's stash", ":", "echo >README; git stash -q", ""},
		{"commits", commit, ":", "2 commits that neither main nor a remote has"},
		{"detached commits", "git switch -q --detach; " + commit, ":", "2 commits"},
		{"commits left on its branch", commit + "git switch -q --detach main", ":", "2 commits"},
		{"commits that cancel out", commit + "git rm -q file; git commit -qm three", ":", "3 commits"},
		{"pushed", commit + "git init -q --bare $HOME/o; git remote add o $HOME/o; git push -q o HEAD", ":", ""},
		{"merged", commit, "git merge -q task/a", ""},
		{"squashed", commit, "git merge -q --squash task/a; git commit -qm squash", ""},
		{"squashed and changed since", commit, "git merge -q --squash task/a; git commit -qm squash; echo other >file; git commit -qam later", ""},
		{"rebased", commit, "git commit -q --allow-empty -m x; git cherry-pick ..task/a", ""},
		{"half rebased", commit, "git commit -q --allow-empty -m x; git cherry-pick task/a~", "2 commits"},
		{"squashed but for white space", commit, "printf '1\\n 2\\n' >file; git add file; git commit -qm almost", "2 commits"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := gated(t, "true")
			r.Sh(r.Sandbox("a"), c.inSandbox)
			r.Sh(r.Dir, c.inCheckout)
			if c.work == "" {
				r.WTFS("rm", "a")
				rig.Equal(t, "leftovers", leftovers(r), "")
				return
			}
			r.Fails(3, c.work, "rm", "a")
			r.WTFS("unmount", "a")
			r.Fails(3, c.work, "rm", "a")
		})
	}
}

func TestAnotherBranchsCommitsAreNotWorkWhileItExists(t *testing.T) {
	r := gated(t, "true")
	r.Sh(r.Dir, "git switch -qc feature; git commit -q --allow-empty -m feature; git switch -q main")
	r.Sandbox("a", "--from", "feature")
	r.Sandbox("b", "--from", "feature")
	r.WTFS("rm", "a")
	r.Git(r.Dir, "branch", "-D", "feature")
	r.Fails(3, "1 commit", "rm", "b")
}

func TestATemporarySandboxGoesUnlessItHasWork(t *testing.T) {
	r := gated(t, "true")
	r.WTFS("run", "idle", "--", "touch", "ignored.o")
	r.Sandbox("unmounted", "--temp")
	r.WTFS("unmount", "unmounted")
	rig.Equal(t, "leftovers", leftovers(r), "")

	result := r.Try(r.Dir, "wtfs", "run", "busy", "--", "touch", "new")
	rig.Contains(t, "the advice", result.Stderr, "wtfs merge busy\n  to drop it:  wtfs rm --force busy")
	rig.Contains(t, "the advice at unmount", r.Try(r.Dir, "wtfs", "unmount", "busy").Stderr, "wtfs rm --force busy")
	r.Git(r.Dir, "worktree", "prune")
	rig.Contains(t, "worktrees", r.Git(r.Dir, "worktree", "list"), "[task/busy] locked")
	if os.WriteFile(r.Dir+".wtfs/busy/file", nil, 0o666) == nil {
		t.Error("a write to a parked sandbox's path succeeded")
	}
	rig.Equal(t, "its work", r.Git(r.WTFS("mount", "busy"), "status", "--porcelain"), "?? new")
}

func TestPrune(t *testing.T) {
	r := gated(t, "true")
	r.Sh(r.Dir, "git worktree add -q ../users; rm -rf ../users") // git would prune it
	r.Sandbox("plain")
	r.Sandbox("idle", "--temp")
	rig.Write(t, r.Sandbox("working", "--temp")+"/new", "")
	r.Start(r.Sandbox("visited", "--temp"), "sh", "-c", "echo in; exec sleep 600").Await(t, "in")
	r.Start(r.Dir, "wtfs", "run", "held", "--", "sh", "-c", "echo in; exec sleep 600").Await(t, "in")
	r.Sh(r.Dir, `p=$(wtfs new locked --temp); git worktree unlock $p; git worktree lock --reason mine $p`)
	r.WTFS("run", "landed", "--", "sh", "-ec", "touch landed; git add .; git commit -qm landed")
	r.Sh(r.Dir, "git merge -q --squash task/landed; git commit -qm squashed")

	check := func(want map[string]string) {
		t.Helper()
		for _, o := range rig.JSON[[]api.Outcome](r, "prune", "--dry-run") {
			if o.Action != api.WasPurged {
				rig.Contains(t, o.Name, string(o.Action)+": "+o.Reason, want[o.Name])
				delete(want, o.Name)
			}
		}
		rig.Equal(t, "not mentioned", fmt.Sprint(want), "map[]")
	}
	check(map[string]string{
		"plain": "kept: not temporary", "idle": "kept: idle for less", "working": "kept", "visited": "kept", "held": "kept: held",
		"locked": "kept", "landed": "removed: no work, and its agent has ended",
	})
	rig.Equal(t, "pruned", r.WTFS("prune"), "removed landed: no work, and its agent has ended")

	r.Git(r.Dir, "config", "wtfs.cleanupPeriodDays", "0")
	check(map[string]string{
		"plain": "kept: not temporary", "idle": "removed", "working": "kept: it has 1 uncommitted file", "visited": "is working in it",
		"held": "kept: held", "locked": "kept: you have locked it",
	})
	r.WTFS("prune")
	rig.Equal(t, "what stays", fmt.Sprint(r.States()), "map[held:held locked:mounted plain:mounted visited:mounted working:mounted]")
	rig.Contains(t, "the user's worktree", r.Git(r.Dir, "worktree", "list"), "/users")
	rig.Contains(t, "the user's lock", r.Git(r.Dir, "worktree", "list", "--porcelain"), "locked mine")
}

func TestTheDaemonSweepsWhenItStarts(t *testing.T) {
	r := gated(t, "true")
	holder := r.Start(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", "echo in; exec sleep 600")
	holder.Await(t, "in")
	r.KillDaemon()
	holder.Kill()
	rig.Equal(t, "sandboxes", len(r.States()), 0)
	rig.Equal(t, "leftovers", leftovers(r), "")
}

func TestUndeleteBringsBackEverythingAfterGC(t *testing.T) {
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		const state = `git status --porcelain --ignored -b; git log --format=%H; git diff --cached; git diff; git reflog --format=%H | sort -u; cat x.o; stat -c '%y %i' x.o README`
		for name, script := range map[string]string{
			"plain":      "echo staged >s; git add s; echo unstaged >s; git commit -q --amend --only -m amended",
			"conflicted": "git switch -qc theirs main; echo theirs >README; git commit -qam theirs; git switch -q -; echo staged >s; git add s; git commit -qm s; ! git rebase theirs || exit 1; git branch -D theirs; echo new >n; git add n",
		} {
			path := committed(r, name, map[string]string{"README": "mine\n", "x.o": "ignored"})
			r.Sh(path, script)
			before := r.Sh(path, state)
			r.WTFS("rm", "--force", name)
			rig.Equal(t, "leftovers", leftovers(r), "")
			r.Sh(r.Dir, "git reflog expire --expire=now --all; git gc -q --prune=now; wtfs daemon stop")
			rig.Contains(t, "removed sandboxes", r.WTFS("list", "--removed"), name)
			rig.Equal(t, "the path", r.WTFS("undelete", name), path)
			rig.Equal(t, name, r.Sh(path, state), before)
			r.Sh(path, "git fsck --no-dangling; git add -A; git commit -qm end; git rebase --continue || :")
			rig.Equal(t, "its branch in the end", r.Git(path, "branch", "--show-current"), "task/"+name)
			r.WTFS("rm", "--force", "--purge", name)
		}
	})
}

func TestUndeleteWhenTheNameIsTaken(t *testing.T) {
	r := gated(t, "true")
	committed(r, "a", map[string]string{"first": ""})
	r.WTFS("rm", "-f", "a")
	r.Sandbox("a")
	r.Fails(1, "undelete NAME NEW", "undelete", "a")
	rig.Equal(t, "under another name", r.Sh(r.WTFS("undelete", "a", "b"), "git status --porcelain -b; ls first"), "## task/b\nfirst")
	r.Fails(1, "no removed sandbox", "undelete", "a")
}

func TestTheSpaceComesBack(t *testing.T) {
	r := gated(t, "true")
	used := func() int {
		kib, err := strconv.Atoi(strings.Fields(r.Sh(r.Dir, "du -sk .git/wtfs/layers"))[0])
		rig.Must(t, err)
		return kib >> 10
	}
	for _, name := range []string{"purged", "expired"} {
		r.Sh(r.Sandbox(name), "head -c 4M /dev/urandom >big; git commit -q --allow-empty -m x")
		r.WTFS("rm", "-f", name)
	}
	rig.Equal(t, "MiB while removed", used(), 8)
	r.WTFS("rm", "--purge", "purged")
	rig.Equal(t, "MiB after a purge", used(), 4)
	r.Sh(r.Dir, "git config wtfs.cleanupPeriodDays 0; wtfs prune")
	rig.Equal(t, "MiB after the period", used(), 0)
	rig.Equal(t, "the rest", r.Sh(r.Dir, "git for-each-ref refs/wtfs; ls .git/wtfs/sandboxes"), "")
	r.Fails(1, "no removed sandbox", "undelete", "expired")
}

func TestRecoveryFromAccidents(t *testing.T) {
	for name, c := range map[string]struct{ accident, status string }{
		"rm -rf":              {`rm -rf "$P" 2>/dev/null || :; test ! -e "$P/README"; wtfs list; git -C "$P" restore .`, ""},
		"git worktree remove": {`git worktree remove -f -f "$P" 2>/dev/null || :; wtfs list 2>&1 | grep "registered again"; git -C "$P" restore .; echo draft >"$P/draft"`, "?? draft"},
		"a lost admin dir":    {`rm -rf .git/worktrees; cd "$P"; wtfs list`, "?? draft"},
		"a lost branch":       {`git update-ref -d refs/heads/task/a; git reflog expire --expire=now --all; wtfs list; git -C "$P" reset -q $TIP`, "?? draft"},
		"unlocked and parked": {`wtfs unmount a; git worktree unlock "$P"; git worktree prune; wtfs mount a`, "?? draft"},
		"fusermount3 -u":      {`fusermount3 -u "$P"; until wtfs list | grep parked; do sleep 0.02; done; wtfs mount a`, "?? draft"},
	} {
		t.Run(name, func(t *testing.T) {
			r := gated(t, "true")
			path := committed(r, "a", map[string]string{"mine": "mine\n"})
			rig.Write(t, path+"/draft", "draft\n")
			r.Setenv("P", path)
			r.Setenv("TIP", r.Git(path, "rev-parse", "HEAD"))
			r.Sh(r.Dir, c.accident)
			rig.Equal(t, "status", r.Git(path, "status", "--porcelain"), c.status)
			rig.Equal(t, "its commit", r.Git(path, "show", "HEAD:mine"), "mine")
			rig.Contains(t, "worktrees", r.Git(r.Dir, "worktree", "list"), "[task/a] locked")
		})
	}
}

func TestAfterAReboot(t *testing.T) {
	r := gated(t, "true")
	path := r.Sandbox("a")
	rig.Write(t, path+"/draft", "draft")
	r.KillDaemon()
	r.Sh(r.Base, "fusermount3 -uz "+path)
	if os.Getuid() != 0 && os.WriteFile(path+"/stray", nil, 0o666) == nil {
		t.Error("a write landed beneath the mount point")
	}
	r.Sh(r.Base, "chmod u+w "+path+"; echo stray >"+path+"/stray")
	rig.Equal(t, "state", r.States()["a"], api.Parked)
	r.Fails(3, "move it away", "mount", "a")
	r.Sh(r.Base, "mv "+path+" aside")
	rig.Equal(t, "the draft", rig.Read(t, r.WTFS("mount", "a")+"/draft"), "draft")
}

func TestAMovedRepository(t *testing.T) {
	for name, move := range map[string]string{
		"while running":   "mkdir moved; mv work/repo moved/",
		"while stopped":   "wtfs -C work/repo daemon stop; mkdir moved; mv work/repo moved/",
		"with its parent": "mv work moved",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Empty(t)
			r.Dir = r.Base + "/work/repo"
			r.Init()
			rig.Write(t, r.Sandbox("a")+"/draft", "draft")
			r.Sh(r.Base, move)
			r.Dir = r.Base + "/moved/repo"
			path := r.WTFS("path", "a")
			rig.Equal(t, "path", path, r.Dir+".wtfs/a")
			rig.Equal(t, "status", r.Git(path, "status", "--porcelain"), "?? draft")
			rig.Contains(t, "worktrees", r.Git(r.Dir, "worktree", "list"), path)
			rig.Equal(t, "mounts", len(r.Mounts()), 1)
			r.WTFS("run", "a", "--", "sh", "-ec", "git add -A; git commit -qm moved")
		})
	}
}

func TestAHooksLiveAgentKeepsItsSandboxInUse(t *testing.T) {
	r := gated(t, "true")
	agent := r.Start(r.Dir, "timeout", "600", "sh", "-c", `printf '{"hook_event_name":"WorktreeCreate","cwd":"%s","name":"a"}' "$PWD" | wtfs hook claude; exec sleep 600`)
	agent.Await(t, ".wtfs/a")
	r.Fails(3, "asked for it through a hook", "rm", "a")
	r.Commit(r.Dir+".wtfs/a", map[string]string{"a": ""})
	rig.Contains(t, "the merge", r.WTFS("merge", "a"), "kept a")
	agent.Kill()
	rig.Eventually(t, "it to be reclaimed", func() bool { r.WTFS("prune"); return len(r.States()) == 0 })
}

func TestALowDiskSparesARemovedSandboxsCheckpoints(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("NOT TESTED: only root can mount a filesystem to fill")
	}
	disk := t.TempDir()
	rig.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=512m"))
	t.Cleanup(func() { rig.Must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	r := rig.Empty(t)
	r.Dir = disk + "/repo"
	r.Init()
	r.Sh(r.Sandbox("saved"), "echo work >draft; wtfs checkpoint saved draft; rm draft")
	r.Sh(r.Dir, "wtfs new idle; wtfs rm idle; wtfs rm saved")
	r.Sh(disk, "fallocate -l $(( $(stat -f -c '%a * %S' .) - (45 << 20) )) big")
	r.WTFS("prune")
	r.Run(disk, "rm", "big")

	r.Fails(1, "no removed sandbox", "undelete", "idle")
	path := r.WTFS("undelete", "saved")
	r.WTFS("restore", "saved", "draft")
	rig.Equal(t, "the work", rig.Read(t, path+"/draft"), "work\n")
}

func TestOnlyCommandsThatHaveForceSuggestIt(t *testing.T) {
	r := gated(t, "true")
	path := committed(r, "a", map[string]string{"README": "mine\n"})
	r.Start(path, "sh", "-c", "echo ready; exec sleep 600").Await(t, "ready")
	rig.Contains(t, "merge", r.WTFS("merge", "a")+"\n", "is working in it; end that\n")
	r.Fails(3, "is working in it; end that\n", "eject")
	for _, args := range [][]string{{"rm", "a"}, {"unmount", "a"}, {"daemon", "stop"}} {
		r.Fails(3, "is working in it; end that, or pass --force\n", args...)
	}
}

func TestARunDoesNotWaitForEverForARemovalThatIsStuck(t *testing.T) {
	r := gated(t, "true")
	r.Sandbox("a")
	admin, lock := r.Sh(r.Dir, "echo $PWD/.git/worktrees/*"), r.Dir+"/.git/refs/heads/task/a.lock"
	r.Git(r.Dir, "config", "core.filesRefLockTimeout", "60000")
	rig.Write(t, lock, "")
	rm := r.Start(r.Dir, "wtfs", "rm", "a")
	rig.Eventually(t, "the removal to reach the branch", func() bool { return !rig.Exists(admin) })
	r.KillDaemon()
	rm.Wait()
	r.Git(r.Dir, "config", "--unset", "core.filesRefLockTimeout")

	r.Fails(1, "partly removed", "run", "a", "--", "true")
	rig.Must(t, os.Remove(lock))
	rig.Eventually(t, "a restart to finish the removal", func() bool { // the first git may yet have the lock
		return strings.Contains(r.Sh(r.Dir, "wtfs daemon restart; wtfs list --removed"), "task/a")
	})
}
