package warm_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestSnapshotIsSharedAndRefreshedByDifference(t *testing.T) {
	r := including(t, "deps")
	fill(t, r.Dir+"/deps", 300)
	a := r.Sandbox("a")
	first := describe(t, r.Dir+"/deps", withAll)
	r.Sandbox("b")
	r.WTFS("daemon", "stop", "--force")
	r.Sandbox("c")
	r.KillDaemon()
	sameLines(t, "after a kill", describe(t, r.Sandbox("d")+"/deps", withAll), first)
	rig.Equal(t, "content files for four sandboxes", storedFiles(r), 300)

	r.Sh(r.Dir+"/deps", "touch -r p0/f1.js was; echo module X >p0/f1.js; touch -r was p0/f1.js; rm -r was p1; echo new >p2/new")
	sameTree(t, r.Sandbox("e")+"/deps", r.Dir+"/deps", withAll)
	rig.Equal(t, "content files after two were written", storedFiles(r), 302)
	sameLines(t, "an older sandbox", describe(t, a+"/deps", withAll), first)

	purge(r, "a", "b", "c", "d")
	awaitStored(r, 201)
	r.WTFS("fsck")
	r.Sh(r.Dir, "rm .worktreeinclude")
	rig.Equal(t, "deps without patterns", rig.Exists(r.Sandbox("f")+"/deps"), false)
	sameTree(t, r.WTFS("path", "e")+"/deps", r.Dir+"/deps", withAll)
	purge(r, "e")
	awaitStored(r, 0)
}

// The rounds take the snapshot past the depth at which it is flattened.
func TestRandomChangesAllArriveAndNothingPilesUp(t *testing.T) {
	const seed, rounds = 1, 40
	r := including(t, "deps", "*.o")
	random := rand.New(rand.NewPCG(seed, 0))
	fill(t, r.Dir+"/deps", 20)
	name := func() string {
		return []string{"a", "b", "a/a", "a/b", "a/a/a", "b/a", "b/b", "a.b"}[random.IntN(8)]
	}
	var kept []string
	for round := range rounds {
		script := fmt.Sprintf("echo %d >../src/%d.o; rm -f ../src/%d.o\n", round, random.IntN(4), random.IntN(4))
		for range 5 {
			step := []string{"mkdir -p A", "mkdir -p A", "echo $$ >>A", "echo $$ >A", "rm -rf A", "mv -T A B", "ln -sfn nowhere/B A", "chmod 750 A", "rm -rf A; : >A", "touch -hcd 2001-01-01 A"}[random.IntN(10)]
			script += "(" + strings.NewReplacer("A", name(), "B", name()).Replace(step) + ") || true\n"
		}
		r.Sh(r.Dir+"/deps", script)
		dir := r.Sandbox(fmt.Sprint("s", round))
		t.Logf("seed %d, round %d", seed, round)
		sameTree(t, dir, r.Dir, withAll)
		if round == 3 {
			kept = describe(t, dir, withAll)
		} else {
			purge(r, fmt.Sprint("s", round))
		}
	}
	sameLines(t, "an early sandbox", describe(t, r.WTFS("path", "s3"), withAll), kept)
	r.WTFS("fsck")
	purge(r, "s3")
	awaitStored(r, len(strings.Fields(r.Sh(r.Dir, "find deps src/ -type f -size +0 ! -name '*.c'"))))
	rig.Eventually(t, "the old layers to go", func() bool {
		layers, err := os.ReadDir(r.Dir + "/.git/wtfs/layers")
		return err == nil && len(layers) < rounds/3
	})
	rig.Equal(t, "files beside the index", r.Sh(r.Dir, "ls .git/wtfs/include | wc -l"), "3")
}

// This filesystem's times are whole seconds, so the edits share a tick with the
// snapshots. It is also another filesystem than the state's.
func TestASameSizeEditInTheTickOfTheSnapshotIsNoticed(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting a filesystem with coarse times needs root")
	}
	r := including(t, "deps")
	r.Sandbox("start")
	r.Sh(r.Dir, "mkdir deps; truncate -s 8M ../disk; mkfs.ext4 -q -I 128 ../disk 2>&1; mount -o loop ../disk deps")
	t.Cleanup(func() { r.Sh(r.Dir, "umount -l deps") })
	rig.Equal(t, "what each sandbox got", r.Sh(r.Dir, `for n in 1 2 3; do echo $n >deps/x; cat "$(wtfs new s$n)/deps/x"; done`), "1\n2\n3")
}

func TestAStoreThroughAMappingIsNoticed(t *testing.T) {
	r := including(t, "db")
	rig.Write(t, r.Dir+"/db", "0")
	f, err := os.OpenFile(r.Dir+"/db", os.O_RDWR, 0)
	rig.Must(t, err)
	data, err := syscall.Mmap(int(f.Fd()), 0, 1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	rig.Must(t, err)
	rig.Must(t, f.Close())
	defer func() { rig.Must(t, syscall.Munmap(data)) }()
	for _, value := range []string{"1", "2"} { // the second store sets no time
		copy(data, value)
		rig.Equal(t, "the file", rig.Read(t, r.Sandbox("s"+value)+"/db"), value)
	}
}

func TestAFileThatIsBeingWrittenIsNeverTakenForCurrent(t *testing.T) {
	r := including(t, "big.o")
	name := r.Dir + "/big.o"
	rig.Write(t, name, strings.Repeat("\x00", 2<<20))
	var stop atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for value := byte(1); !stop.Load(); value++ {
			f, _ := os.OpenFile(name, os.O_WRONLY, 0)
			for range 32 {
				if _, err := f.Write(bytes.Repeat([]byte{value}, 64<<10)); err != nil {
					t.Error(err)
				}
			}
			f.Close()
		}
	})
	defer writer.Wait()
	defer stop.Store(true)
	for i := range 3 {
		dir := r.Sandbox(fmt.Sprint("s", i))
		if got := rig.Read(t, dir+"/big.o"); strings.Count(got, got[:1]) != len(got) && mtime(t, dir+"/big.o") >= mtime(t, dir+"/README") {
			t.Error("a torn copy is newer than the sources")
		}
	}
	stop.Store(true)
	writer.Wait()
	sameTree(t, r.Sandbox("last"), r.Dir, withFileTimes)
}

func TestAKilledRefreshIsNeverUsedAndLeavesNothing(t *testing.T) {
	const files = 1000
	r := including(t, "deps")
	fill(t, r.Dir+"/deps/old", 10)
	r.Sandbox("a")
	fill(t, r.Dir+"/deps/new", files)
	d := r.Daemon()
	p := r.Start(r.Dir, "wtfs", "new", "killed")
	for storedFiles(r) == 10 {
		rig.Equal(t, "the daemon lives", rig.Alive(d.PID), true)
	}
	for _, pid := range []int{d.SupervisorPID, d.PID} {
		rig.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	p.Kill()
	for _, pid := range []int{d.PID, d.SupervisorPID} {
		rig.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	rig.Eventually(t, "the daemon to die", func() bool { return !rig.Alive(d.PID) && !rig.Alive(d.SupervisorPID) })
	t.Logf("killed with %d of %d files copied", storedFiles(r)-10, files)
	sameTree(t, r.Sandbox("b")+"/deps", r.Dir+"/deps", withAll)
	awaitStored(r, files+10)
	r.WTFS("fsck")
}

func TestALostIndexCostsOnlyACopy(t *testing.T) {
	r := including(t, "deps")
	fill(t, r.Dir+"/deps", 10)
	r.Sandbox("a")
	r.WTFS("daemon", "stop", "--force")
	r.Sh(r.Dir, "for f in .git/wtfs/include/*; do truncate -s 40 $f; done; rm deps/p0/f1.js")
	sameTree(t, r.Sandbox("b"), r.Dir, withAll)
	purge(r, "a")
	awaitStored(r, 9)
}

func TestFiftyAtOnceShareTheWork(t *testing.T) {
	const crowd = 50
	r := including(t, "deps", "*.o")
	fill(t, r.Dir+"/deps", 500)
	rig.Write(t, r.Dir+"/src/a.o", "object")
	runs := spyOnGit(r)
	r.Sh(r.Dir, fmt.Sprintf("seq %d | xargs -P0 -I{} wtfs new s{}", crowd))
	rig.Equal(t, "content files", storedFiles(r), 501)
	rig.Equal(t, "placements", runs("check-ignore"), 1)
	if looks := runs("--exclude-from"); looks == 0 || looks > crowd/2 {
		t.Errorf("%d sandboxes took %d looks at the checkout", crowd, looks)
	}
	objects, err := filepath.Glob(r.Dir + ".wtfs/*/src/a.o")
	rig.Must(t, err)
	rig.Equal(t, "sandboxes with the files", len(objects), crowd)
}

func TestGitDoesNotLookInsideAnIncludedDirectory(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		include(r, "deps/")
		fill(t, r.Dir+"/deps", 500)
		r.Setenv("GIT_TRACE2_PERF", r.Base+"/trace")
		r.Sandbox("a")
		visited := r.Sh(r.Base, "sed -n 's/.*paths-visited://p' trace | sort -n | tail -1")
		if len(visited) == 0 || len(visited) > 2 {
			t.Errorf("git visited %q paths, want fewer than 100", visited)
		}
	})
}

func TestFilesBesideSourcesArePlacedAgainOnlyIfTheTreesShapeChanges(t *testing.T) {
	r := including(t, "*.o")
	r.Sh(r.Dir, "echo x | tee src/a.o src/lib/c.o")
	runs := spyOnGit(r)
	for i, step := range []struct {
		change     string
		placements int
	}{
		{"", 1},
		{"wtfs daemon stop --force", 1},
		{"echo edit >src/new; mv src/new src/a.c; git commit -qam edit", 1},
		{"mkdir src/early; touch src/early/x; git add -A; git commit -qm add", 2},
	} {
		r.Sh(r.Dir, step.change)
		sameTree(t, r.Sandbox(fmt.Sprint("s", i)), r.Dir, withAll)
		rig.Equal(t, "placements after "+step.change, runs("check-ignore"), step.placements)
	}
}

func TestPruneFreesASnapshotThatIsNoLongerWanted(t *testing.T) {
	r := including(t, "deps")
	fill(t, r.Dir+"/deps", 5)
	for _, change := range []string{"git config wtfs.cleanupPeriodDays 0", "rm .worktreeinclude"} {
		r.Sh(r.Dir, "git config wtfs.cleanupPeriodDays 7; wtfs new a; wtfs rm --purge a; wtfs prune")
		rig.Equal(t, "content files while it is wanted", storedFiles(r), 5)
		r.Sh(r.Dir, change+"; wtfs prune")
		awaitStored(r, 0)
	}
}
