package warm_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

const someWork = `
echo committed >new.c; git add new.c; git commit -qm mine
echo staged >README; git add README; echo unstaged >>README
rm src/b.c; mv src/lib lib; chmod +x src/a.c; ln -s README link; mkdir build empty; echo ignored >build/out; touch -d 2001-01-01 build/out
`

func gitState(r *rig.Repo, dir string) string {
	r.T.Helper()
	return r.Sh(dir, "git rev-parse HEAD; git ls-files --stage") + "\n" + status(r, dir)
}

func TestForkCopiesEverythingOntoANewBranch(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		include(r, "deps")
		fill(t, r.Dir+"/deps", 5)
		a := r.Sandbox("a")
		r.Sh(a, someWork+"git status")
		b := r.WTFS("fork", "a", "b")
		sameTree(t, b, a, withAll)
		rig.Equal(t, "git's state", gitState(r, b), gitState(r, a))
		rig.Equal(t, "branch", r.Git(b, "branch", "--show-current"), "task/b")

		files, git := describe(t, a, withAll), gitState(r, a)
		r.Sh(b, "echo b | tee -a README build/out deps/p0/f1.js; rm -r lib; git add -A; git commit -qm b")
		sameLines(t, "the source", describe(t, a, withAll), files)
		rig.Equal(t, "the source's git state", gitState(r, a), git)

		r.WTFS("unmount", "a")
		sameLines(t, "a fork of a parked sandbox", describe(t, r.WTFS("fork", "a", "c"), withAll), files)
		r.Fails(1, "exists", "fork", "a", "b")
		r.Fails(1, "no sandbox", "fork", "nobody", "d")
		rig.Equal(t, "sandboxes", len(r.States()), 3)
	})
}

func TestForkDuringARebaseFinishesOnItsOwnBranch(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Commit(a, map[string]string{"README": "mine\n"})
	r.Commit(r.Dir, map[string]string{"README": "theirs\n"})
	tip := r.Sh(a, "git rev-parse HEAD; git rebase main >/dev/null 2>&1 || true")
	b := r.WTFS("fork", "a", "b")
	r.Sh(b, "echo both >README; git add README; git rebase --continue")
	rig.Equal(t, "the fork", r.Sh(b, "git branch --show-current; git show HEAD:README"), "task/b\nboth")
	rig.Equal(t, "the source's branch", r.Git(r.Dir, "rev-parse", "task/a"), tip)
	rig.Contains(t, "the source's status", status(r, a), "u UU")
}

// The agent appends each number to two files in turn, through descriptors that
// stay open, so at any one instant the first is level or one ahead.
func TestForkTakesOneInstantWhileTheAgentWrites(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	agent := r.Start(r.Dir, "wtfs", "run", "a", "--", "sh", "-ec",
		`exec 3>first 4>second; n=0; until [ -e "$HOME/stop" ]; do n=$((n+1)); echo $n >&3; echo $n >&4; [ $n != 1 ] || echo writing; done`)
	agent.Await(t, "writing")
	count := func(name string) int {
		lines := strings.Fields(rig.Read(t, name))
		for i, line := range lines {
			if line != strconv.Itoa(i+1) {
				t.Fatalf("%s: line %d is %q", name, i+1, line)
			}
		}
		return len(lines)
	}
	counts := map[string]int{}
	for i := range 5 {
		dir := r.WTFS("fork", "a", fmt.Sprint("f", i))
		counts[dir] = count(dir + "/first")
		if ahead := counts[dir] - count(dir+"/second"); ahead != 0 && ahead != 1 {
			t.Errorf("the first file is %d lines ahead", ahead)
		}
		rig.Eventually(t, "the agent to go on", func() bool { return strings.Count(rig.Read(t, a+"/second"), "\n") > counts[dir] })
	}
	rig.Write(t, r.Base+"/home/stop", "")
	rig.Equal(t, "the agent's exit status", agent.Wait(), 0)
	rig.Equal(t, "the source's lines", count(a+"/first"), count(a+"/second"))
	for dir, n := range counts {
		rig.Equal(t, "a fork's lines, later", count(dir+"/first"), n)
	}
}

func TestForksAndCheckpointsOfAnAgentThatCommitsHaveAnIndexThatFits(t *testing.T) {
	const script = `n=0; until [ -e "$HOME/stop" ]; do n=$((n+1)); echo $n >next.o; mv next.o count; git commit -qam $n; echo committed; sleep 0.02; done`
	t.Parallel()
	for name, start := range map[string][]string{"confined": {"wtfs", "run", "a", "--"}, "unconfined": nil} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t)
			r.Commit(r.Dir, map[string]string{"count": "0\n"})
			a := r.Sandbox("a")
			check := func(dir string) {
				var head, index, file int
				_, err := fmt.Sscan(r.Sh(dir, "git show HEAD:count :count; cat count"), &head, &index, &file)
				rig.Must(t, err)
				if index != head || file != head && file != head+1 {
					t.Errorf("HEAD has %d, the index %d and the file %d, which no two commands had between them", head, index, file)
				}
				status(r, dir)
			}
			agent := r.Start(a, append(start, "sh", "-ec", script)...)
			agent.Await(t, "committed")
			for i := range 4 {
				check(r.WTFS("fork", "a", fmt.Sprint("f", i)))
				r.WTFS("checkpoint", "a")
			}
			rig.Write(t, r.Base+"/home/stop", "")
			rig.Equal(t, "the agent's exit status, after "+agent.Output(), agent.Wait(), 0)
			for i := range 4 {
				r.WTFS("restore", "a", strconv.Itoa(i+1))
				check(a)
			}
		})
	}
}

func TestRemovingTheSourceLeavesTheForkWholeAndFreesTheRest(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Sh(a, "echo 1 | tee shared replaced deleted; git add shared; git commit -qm shared; echo staged >replaced; git add replaced")
	b := r.WTFS("fork", "a", "b")
	rig.Equal(t, "content files after the fork", storedFiles(r), 3)
	r.Sh(a, "echo a | tee -a shared only-a")
	r.Sh(b, "echo b >replaced; rm deleted")
	files, git := describe(t, b, withAll), gitState(r, b)
	r.WTFS("unmount", "b")
	purge(r, "a")
	awaitStored(r, 2)
	r.Sh(r.Dir, "git reflog expire --expire=now --all; git gc -q --prune=now; wtfs daemon stop --force; wtfs mount b")
	sameLines(t, "the fork", describe(t, b, withAll), files)
	rig.Equal(t, "its git state", gitState(r, b), git)
	rig.Equal(t, "what it had staged", r.Git(b, "show", ":replaced"), "staged")
}

func TestAHundredGenerations(t *testing.T) {
	const generations = 100
	t.Parallel()
	r := rig.New(t)
	dir := r.Sandbox("g0")
	fill(t, dir+"/deps", 20)
	deps, log := describe(t, dir+"/deps", withAll), ""
	for n := 1; n <= generations; n++ {
		dir = r.WTFS("fork", fmt.Sprint("g", n-1), fmt.Sprint("g", n))
		log += fmt.Sprintln(n)
		rig.Write(t, dir+"/log", log)
		rig.Write(t, fmt.Sprint(dir, "/gen/", n), "x")
	}
	sameLines(t, "the first generation's files", describe(t, dir+"/deps", withAll), deps)
	added, err := os.ReadDir(dir + "/gen")
	rig.Must(t, err)
	rig.Equal(t, "files added", len(added), generations)
	rig.Equal(t, "the last log", rig.Read(t, dir+"/log"), log)
	rig.Equal(t, "an early log", rig.Read(t, r.Dir+".wtfs/g2/log"), "1\n2\n")
	rig.Equal(t, "content files", storedFiles(r), 20+2*generations)
}
