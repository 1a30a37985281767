package lifecycle_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// gated returns a repository with a gate.
func gated(t *testing.T, gate string) *rig.Repo {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	r.Git(r.Dir, "config", "wtfs.gate", gate)
	r.Setenv("REPO", r.Dir)
	return r
}

// committed returns a new sandbox with one commit.
func committed(r *rig.Repo, name string, files map[string]string) string {
	path := r.Sandbox(name)
	r.Commit(path, files)
	return path
}

// waitingGate passes once the test has made $HOME/go.
const waitingGate = `echo gating; until [ -e $HOME/go ]; do sleep 0.02; done`

// leftovers lists every trace of a sandbox that git or the kernel has.
func leftovers(r *rig.Repo) string {
	out := r.Sh(r.Dir, `git worktree list --porcelain | grep -v -e "^worktree $PWD$" -e ^HEAD -e main$ -e '^$' || :
		git branch --list 'task/*'; ls .git/worktrees "$PWD.wtfs" 2>/dev/null || :; find .git -name '*.lock' ! -path '.git/wtfs/*'`)
	for _, m := range r.Mounts() {
		out += "\n" + m.Path
	}
	return out
}

func TestMergeLandsExactlyWhatPassedTheGate(t *testing.T) {
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		r.Setenv("REPO", r.Dir)
		r.Git(r.Dir, "config", "wtfs.gate", `git rev-parse HEAD; pwd; cat $REPO/README build/out trunk src/a.c; echo $FROM_CALLER; git status --porcelain; echo gate >README`)
		path := committed(r, "a", map[string]string{"README": "mine\n", "build/out": "ignored\n"})
		r.Sh(path, "git update-index --assume-unchanged src/a.c; echo hidden >src/a.c")
		r.Commit(r.Dir, map[string]string{"trunk": "moved\n"})
		r.Sh(r.Dir, "echo user >src/b.c; echo staged >staged; git add staged; echo untracked >untracked")
		r.Setenv("FROM_CALLER", "passed on")

		result := r.Try(r.Dir, "wtfs", "merge", "a")
		rig.Equal(t, "exit status", result.Code, 0)
		rig.Contains(t, "what the gate saw", result.Stderr, r.Git(r.Dir, "rev-parse", "main")+"\n"+r.Dir+"\nmine\nignored\nmoved\nint a;\npassed on\n")
		rig.Contains(t, "the result", result.Stdout, "landed 1 commit on main")
		rig.Equal(t, "the checkout", r.Sh(r.Dir, "cat README; git status --porcelain; git rev-list --count --no-merges main"), "mine\n M src/b.c\nA  staged\n?? untracked\n3")
		rig.Contains(t, "the edit that did not land", result.Stdout, "kept a: it has changes that git is told to overlook in src/a.c")
	})
}

func TestTheGateSeesASubmoduleThatTheTrunkHasMoved(t *testing.T) {
	r := gated(t, "grep second sub/file")
	r.Sh(r.Base, "git init -q sub; cd sub; echo first >file; git add .; git commit -qm first")
	r.Sh(r.Dir, "git submodule -q add ../sub; git commit -qm sub")
	committed(r, "a", map[string]string{"a": ""})
	r.Sh(r.Dir, "echo second >sub/file; git -C sub commit -qam second; git commit -qam moved")
	r.WTFS("merge", "a")
	rig.Equal(t, "it landed", rig.Exists(r.Dir+"/a"), true)
}

func TestMergeRefusals(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	path := committed(r, "a", map[string]string{"README": "mine\n", "x.env": "new\n"})
	trunk := r.Git(r.Dir, "rev-parse", "main")

	r.Git(r.Dir, "config", "--global", "wtfs.gate", "true")
	r.Fails(3, "git config wtfs.gate", "merge", "a")
	r.Git(r.Dir, "config", "wtfs.gate", "true")
	r.Fails(2, "squash", "merge", "a", "--squash", "--no-ff")

	rig.Write(t, path+"/draft", "")
	r.Fails(3, "1 uncommitted file (draft)", "merge", "a")
	r.Sh(path, "rm draft; git bisect start")
	r.Fails(3, "bisect in progress", "merge", "a")
	r.Sh(path, "git bisect reset")

	rig.Write(t, r.Dir+"/README", "the user's\n")
	r.Fails(3, "README", "merge", "a")
	rig.Equal(t, "the user's edit", rig.Read(t, r.Dir+"/README"), "the user's\n")
	r.Sh(r.Dir, "git checkout README; echo '*.env' >.git/info/exclude; echo secret >x.env")
	r.Fails(3, "x.env", "merge", "a")
	rig.Equal(t, "the user's ignored file", rig.Read(t, r.Dir+"/x.env"), "secret\n")
	rig.Equal(t, "the trunk", r.Git(r.Dir, "rev-parse", "main"), trunk)

	r.Git(r.Dir, "switch", "-q", "--detach")
	committed(r, "b", map[string]string{"b": "b\n"})
	r.Fails(3, "wtfs.trunk", "merge", "b")
	r.Sh(r.Dir, "git config wtfs.trunk main; git config wtfs.gate false")
	r.WTFS("merge", "b", "--no-gate")
	rig.Equal(t, "the trunk, checked out nowhere", r.Git(r.Dir, "show", "main:b"), "b")
}

func TestAConflictOrAFailedGateChangesNothing(t *testing.T) {
	r := gated(t, "echo the tests say no; touch junk; git commit -q --allow-empty -m gate; exit 7")
	conflicting := committed(r, "conflicting", map[string]string{"README": "mine\n", "src/a.c": "mine\n"})
	failing := committed(r, "failing", map[string]string{"new": "new\n"})
	r.Commit(r.Dir, map[string]string{"README": "theirs\n", "src/a.c": "theirs\n"})
	state := func() string {
		const script = "git status --porcelain -b; git rev-parse HEAD; ls -lR --full-time"
		return r.Git(r.Dir, "for-each-ref") + r.Git(r.Dir, "worktree", "list") + r.Sh(r.Dir, script) + r.Sh(conflicting, script) + r.Sh(failing, script)
	}
	before := state()
	r.Fails(1, "conflicts with main in README, src/a.c", "merge", "conflicting")
	r.Fails(1, "the tests say no", "merge", "failing")
	rig.Equal(t, "everything", state(), before)

	r.Sh(conflicting, "git merge -q -X ours --no-edit main")
	r.WTFS("merge", "conflicting", "--no-gate")
	rig.Equal(t, "after resolving it by a merge", rig.Read(t, r.Dir+"/README"), "mine\n")
}

func TestSquashNoFFAndKeep(t *testing.T) {
	r := gated(t, "git rev-parse HEAD >$HOME/gated")
	path := r.Sandbox("a")
	work := func() {
		r.Sh(path, `for i in 1 2; do echo $i >>file; git add file; git commit -qm "step $i"; done`)
		r.Sh(r.Dir, "git commit -q --allow-empty -m trunk")
	}
	landed := func(want string) {
		t.Helper()
		rig.Equal(t, "what landed", r.Sh(r.Dir, "git log -1 --format=%B main; git show -s --format=%p main | wc -w"), want)
		rig.Equal(t, "what was gated", r.Sh(r.Dir, "cat $HOME/gated"), r.Git(r.Dir, "rev-parse", "main"))
		rig.Equal(t, "the kept sandbox", r.Sh(path, "git status --porcelain; git rev-parse HEAD"), r.Git(r.Dir, "rev-parse", "main"))
	}
	work()
	r.WTFS("merge", "a", "--squash", "--keep")
	landed("step 1\n\nstep 2\n\n1")
	work()
	r.WTFS("merge", "a", "--no-ff", "--keep", "-m", "--own message")
	landed("--own message\n\n2")
	rig.Contains(t, "with nothing new", r.WTFS("merge", "a"), "main has everything in a already\nremoved a")
}

func TestAnAgentMergesItsOwnHeldSandboxTwice(t *testing.T) {
	r := gated(t, "true")
	out := r.WTFS("run", "a", "--", "sh", "-ec", `for i in 1 2; do
			echo $i >>file; git add file; git commit -qm one; echo $i >>file; git commit -qam two; wtfs merge a --squash
		done; test -z "$(wtfs diff a)"`)
	rig.Equal(t, "times kept", strings.Count(out, "kept a: held by"), 2)
	rig.Equal(t, "the trunk", r.Sh(r.Dir, "cat file; git rev-list --count main"), "1\n1\n2\n2\n3")
	rig.Equal(t, "leftovers after the run", leftovers(r), "")
}

func TestOfTwoThatFailTogetherExactlyOneLands(t *testing.T) {
	r := gated(t, "sleep 0.2; ! test -e a -a -e b")
	committed(r, "a", map[string]string{"a": ""})
	committed(r, "b", map[string]string{"b": ""})
	a, b := r.Start(r.Dir, "wtfs", "merge", "a"), r.Start(r.Dir, "wtfs", "merge", "b")
	rig.Equal(t, "the sum of the exit statuses", a.Wait()+b.Wait(), 1)
	rig.Equal(t, "both landed", rig.Exists(r.Dir+"/a") == rig.Exists(r.Dir+"/b"), false)
}

func TestTheTrunkMovesAndTheSandboxIsEditedDuringTheGate(t *testing.T) {
	r := gated(t, waitingGate+"; ls")
	path := committed(r, "a", map[string]string{"a": "a\n"})
	merge := r.Start(r.Dir, "wtfs", "merge", "a")
	merge.Await(t, "gating\n") // so its output streams
	r.Commit(r.Dir, map[string]string{"moved": ""})
	r.Commit(path, map[string]string{"late-commit": ""})
	rig.Write(t, path+"/late-edit", "kept")
	rig.Write(t, r.Base+"/home/go", "")

	rig.Equal(t, "exit status", merge.Wait(), 0)
	rig.Contains(t, "the second round", merge.Output(), "a\nmoved\nsrc\n")
	rig.Contains(t, "output", merge.Output(), "kept a: it has 1 uncommitted file and 1 commit")
	rig.Equal(t, "the trunk", r.Git(r.Dir, "ls-tree", "--name-only", "main"), ".gitignore\nREADME\na\nmoved\nsrc")
	rig.Equal(t, "the edit", rig.Read(t, path+"/late-edit"), "kept")
}

func TestMergeFromInsideTheSandbox(t *testing.T) {
	r := gated(t, "true")
	r.Sh(committed(r, "a", map[string]string{"a": ""})+"/src", "wtfs merge a")
	rig.Equal(t, "leftovers", leftovers(r), "")
}

func TestKillingTheCommandEndsTheGate(t *testing.T) {
	r := gated(t, "sleep 600 & echo $! >$HOME/pid; "+waitingGate)
	committed(r, "a", map[string]string{"a": ""})
	merge := r.Start(r.Dir, "wtfs", "merge", "a")
	merge.Await(t, "gating\n")
	r.Fails(3, "a merge is running", "daemon", "restart")
	merge.Kill()
	var child int
	_, err := fmt.Sscan(rig.Read(t, r.Base+"/home/pid"), &child)
	rig.Must(t, err)
	rig.Eventually(t, "the gate and its fork to go", func() bool {
		return !rig.Alive(child) && strings.Count(r.Git(r.Dir, "worktree", "list"), "\n") == 1
	})
	rig.Equal(t, "it landed", rig.Exists(r.Dir+"/a"), false)
}

func TestAKillAtAnyStepOfAMergeLosesNothing(t *testing.T) {
	r := gated(t, "true")
	random := rand.New(rand.NewPCG(4, 0))
	committed(r, "timing", map[string]string{"timing": ""})
	start := time.Now()
	r.WTFS("merge", "timing")
	took := time.Since(start)

	const rounds = 12
	for i := range rounds {
		name := fmt.Sprint("s", i)
		committed(r, name, map[string]string{name: name, "kept.o": name})
		r.Sh(r.Dir, "git commit -q --allow-empty -m trunk")
		old, daemon := r.Git(r.Dir, "rev-parse", "main"), r.Daemon()
		merge := r.Start(r.Dir, "wtfs", "merge", name)
		time.Sleep(time.Duration((float64(i) + random.Float64()) / rounds * float64(took)))
		if i%2 == 0 {
			_ = syscall.Kill(daemon.SupervisorPID, syscall.SIGKILL)
		}
		_ = syscall.Kill(daemon.PID, syscall.SIGKILL)
		merge.Wait()

		if r.States()[name] == "" {
			r.WTFS("undelete", name)
		}
		rig.Equal(t, "state", r.States()[name], api.Mounted)
		rig.Equal(t, "its files", r.Sh(r.Dir+".wtfs/"+name, "cat kept.o; git status --porcelain; git show HEAD:"+name), name+name)
		if now := r.Sh(r.Dir, "git rev-parse main main~"); !strings.Contains(now, old) {
			t.Fatalf("the trunk was at %s, and it and its parent are now %s", old, now)
		}
		r.WTFS("merge", name)
		rig.Equal(t, "the checkout", r.Sh(r.Dir, "git status --porcelain; git rev-list --count "+old+"..; cat "+name), "1\n"+name)
	}
	rig.Equal(t, "leftovers", leftovers(r), "")
}

func TestNothingLandsUnderAStoppedRebaseOfTheTrunk(t *testing.T) {
	r := gated(t, "true")
	committed(r, "a", map[string]string{"a": ""})
	r.Commit(r.Dir, map[string]string{"b": ""})
	r.Sh(r.Dir, "git rebase -q --exec false HEAD~ || :")
	r.Fails(3, "a rebase of main has stopped", "merge", "a")
	r.Sh(r.Dir, "git rebase --abort; wtfs merge a; test -e a")
}

func TestChangesInAMergeCommitAreNotDropped(t *testing.T) {
	r := gated(t, "true")
	path := committed(r, "a", map[string]string{"a": ""})
	r.Commit(r.Dir, map[string]string{"first": ""})
	r.Sh(path, "git merge -q --no-edit main; echo fix >a; git commit -qa --amend --no-edit")
	r.Commit(r.Dir, map[string]string{"second": ""})
	r.Fails(3, "git merge main", "merge", "a")
	r.Sh(path, "git merge -q --no-edit main")
	r.WTFS("merge", "a")
	rig.Equal(t, "the fix", rig.Read(t, r.Dir+"/a"), "fix\n")
}

func TestASandboxsBranchStaysIfItIsTheTrunk(t *testing.T) {
	r := gated(t, "true")
	committed(r, "integration", map[string]string{"merged": "merged\n"})
	r.Git(r.Dir, "config", "wtfs.trunk", "task/integration")
	r.WTFS("rm", "--purge", "integration")
	rig.Equal(t, "the trunk", r.Git(r.Dir, "show", "task/integration:merged"), "merged")
}

func TestMergesLeaveNoNamespaceBehind(t *testing.T) {
	r := gated(t, "true")
	committed(r, "a", map[string]string{"a": ""})
	r.WTFS("merge", "a", "--keep")
	fds := fmt.Sprintf("/proc/%d/fd", r.Daemon().PID)
	rig.Eventually(t, "the daemon to close them", func() bool { return !strings.Contains(r.Try(r.Dir, "ls", "-l", fds).Stdout, "mnt:") })
}
