package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestSetupRunsOnceAndConfined(t *testing.T) {
	r := gated(t, "true")
	r.Git(r.Dir, "config", "wtfs.setup", `echo "$WTFS_NAME $WTFS_PORT" >>setup.o; echo noise; ! touch $REPO/escaped && test $WTFS_NAME != bad`)
	made := rig.JSON[api.Sandbox](r, "new", "a")
	r.Sh(r.Dir, "wtfs unmount a; wtfs daemon stop; wtfs run a -- sh -c 'echo $WTFS_PORT >>setup.o'")
	rig.Equal(t, "what it wrote", rig.Read(t, made.Path+"/setup.o"), fmt.Sprintf("a %d\n%[1]d\n", made.Port))
	r.WTFS("rm", "--purge", "a")

	r.Fails(1, "wtfs.setup failed", "new", "bad")
	r.Fails(1, "noise", "run", "bad", "--", "true")
	rig.Equal(t, "leftovers", leftovers(r)+r.Sh(r.Dir, "git for-each-ref refs/wtfs; ls .git/wtfs/sandboxes; git status --porcelain"), "")
}

func TestFiftyAtOnceShareOneDaemonThatEndsWithTheLast(t *testing.T) {
	r := gated(t, "true")
	r.Sh(r.Dir, `for i in $(seq 50); do { wtfs new s$i >/dev/null || touch $HOME/failed; } & done; wait; test ! -e $HOME/failed`)
	ports := map[int]bool{}
	for _, s := range rig.JSON[[]api.Sandbox](r, "list") {
		ports[s.Port/10] = true
		rig.Equal(t, s.Name, rig.Read(t, s.Path+"/README"), "read me\n")
	}
	rig.Equal(t, "distinct blocks of ports", len(ports), 50)
	daemon := r.Daemon()
	rig.Equal(t, "mounts of the one daemon", daemon.Mounts, 50)

	made := r.Sh(r.Dir, `for i in 1 2 3 4 5 6; do wtfs new same 2>/dev/null & done; wait`)
	rig.Equal(t, "of six with one name", made, r.Dir+".wtfs/same")

	r.Sh(r.Dir, `for i in $(seq 50); do { wtfs rm s$i >/dev/null || touch $HOME/failed; } & done; wait; test ! -e $HOME/failed; wtfs rm same`)
	rig.Equal(t, "leftovers", leftovers(r), "")
	rig.Eventually(t, "the daemon to exit", func() bool { return !rig.Alive(daemon.PID) && !rig.Alive(daemon.SupervisorPID) })
}

func TestTheDaemonKeepsNoneOfItsStartersDescriptors(t *testing.T) {
	r := gated(t, "true")
	rig.Equal(t, "output", r.Sh(r.Dir, "{ wtfs new a 3>&1 4>&1 7>&1 >/dev/null; echo ended; } | cat"), "ended")
}

func TestTheDefaultRootWhenNothingBesideTheCheckoutIsWritable(t *testing.T) {
	t.Parallel()
	r := rig.Empty(t)
	r.Dir = r.Base + "/closed/repo"
	r.Init()
	if r.Try(r.Base, "sh", "-c", "chmod 555 closed; touch closed/x").Code == 0 {
		t.Skip("root can write everywhere")
	}
	if path := r.Sandbox("a"); !strings.HasPrefix(path, r.Base+"/home/.local/state/wtfs/repo-") {
		t.Errorf("the sandbox is at %s", path)
	}
}

func TestAForksFirstStatusListsNoDirectory(t *testing.T) {
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		r.Sandbox("a")
		trace := r.Sh(r.WTFS("fork", "a", "b"), "GIT_TRACE2_PERF=1 git status --porcelain 2>&1; git fsck")
		rig.Contains(t, "git's trace", trace, "opendir:0\n")
	})
}

func TestAnUnconfinedSetupDoesNotWaitForItself(t *testing.T) {
	r := gated(t, "true")
	r.Sh(r.Dir, `git config wtfs.confine false; git config wtfs.setup 'wtfs checkpoint "$WTFS_NAME"'`)
	r.Fails(1, "still being set up", "new", "a")
}
