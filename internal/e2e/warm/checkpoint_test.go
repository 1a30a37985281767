package warm_test

import (
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

const damage = `
git add -A; git commit -qm later; rm -r lib build link empty; echo later >README; chmod -x src/a.c
mv new.c link; mkdir -p lib/other; echo x >lib/other/x; echo x >stray; git add stray; mv src source
`

func TestRestoreBringsBackFilesIndexAndHeadAndCanBeUndone(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		a := r.Sandbox("a")
		view := r.WTFS("view", "a")
		r.Sh(a, someWork)
		early, earlyGit := describe(t, a, withModes), gitState(r, a)
		rig.Equal(t, "label", r.WTFS("checkpoint", "a", "early"), "early")
		r.Sh(a, damage)
		late, lateGit := describe(t, view, withModes), gitState(r, a)
		r.Sh(r.Dir, "git reflog expire --expire=now --all; git gc -q --prune=now")

		undo := rig.JSON[api.Restored](r, "restore", "a", "early").Undo
		sameLines(t, "restored", describe(t, a, withModes), early)
		sameLines(t, "restored, in a view", describe(t, view, withModes), early)
		rig.Equal(t, "restored git state", gitState(r, a), earlyGit)
		rig.Equal(t, "what was staged", r.Git(a, "show", ":README"), "staged")

		r.Sh(r.Dir, "git reflog expire --expire=now --all; git gc -q --prune=now")
		r.KillDaemon()
		r.WTFS("restore", "a", undo)
		sameLines(t, "undone", describe(t, a, withModes), late)
		rig.Equal(t, "undone git state", gitState(r, a), lateGit)

		r.WTFS("unmount", "a")
		r.WTFS("restore", "a", "early")
		r.Fails(3, "uncommitted", "rm", "a")
		r.WTFS("mount", "a")
		sameLines(t, "restored while parked", describe(t, a, withModes), early)
		rig.Equal(t, "git state restored while parked", gitState(r, a), earlyGit)
	})
}

func TestAnAgentRestoresItsOwnSandbox(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	out := r.WTFS("run", "a", "--", "sh", "-ec", someWork+`
		state() { git rev-parse HEAD; git status --porcelain; cat README build/out lib/c.c; }
		state; echo ==; wtfs checkpoint a >/dev/null`+damage+"wtfs restore a 1 >/dev/null; state; echo ==; git commit -qm after")
	states := strings.Split(out+"\n", "==\n")
	rig.Equal(t, "state", states[1], states[0])
	rig.Equal(t, "history", r.Git(a, "log", "--format=%s"), "after\nmine\nchange")
}

func TestCheckpointsAreListedAndDeleted(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	labels := func() (all string) {
		for _, c := range rig.JSON[[]api.Checkpointed](r, "checkpoint", "a", "--list") {
			all += c.Label + ";"
			rig.Equal(t, "HEAD", c.Head, r.Git(a, "rev-parse", "HEAD"))
		}
		return all
	}
	rig.Equal(t, "labels at first", labels(), "")
	r.Sh(a, "echo 1 >f; wtfs checkpoint a; echo 2 >f; wtfs checkpoint a 'my label'; echo 3 >f; wtfs checkpoint a")
	rig.Equal(t, "labels", labels(), "1;my label;2;")
	r.Fails(1, "already", "checkpoint", "a", "1")
	r.Fails(2, "printable", "checkpoint", "a", "\x1b[2J")
	r.Fails(1, "no checkpoint", "restore", "a", "3")
	rig.Equal(t, "content files", storedFiles(r), 3)

	r.WTFS("checkpoint", "a", "1", "--delete")
	rig.Equal(t, "content files after a deletion", storedFiles(r), 2)
	r.WTFS("restore", "a", "my label")
	rig.Equal(t, "the file", rig.Read(t, a+"/f"), "2\n")
	rig.Equal(t, "labels after a restore", labels(), "my label;2;before-restore-1;")
	purge(r, "a")
	awaitStored(r, 0)
	rig.Equal(t, "refs", r.Git(r.Dir, "for-each-ref", "refs/wtfs"), "")
}

func TestRestoredSourcesAreNewerThanStaleOutput(t *testing.T) {
	r := withMake(t)
	a := r.Sandbox("a")
	r.Sh(a, "make; wtfs checkpoint a built; echo 'int A;' >src/a.c; wtfs checkpoint a edited; make; cp app ../../outside")
	r.WTFS("restore", "a", "edited")
	rig.Equal(t, "from before a build", rebuilt(r, "a"), "src/a.o app int A; int b; int c;")
	untouched := mtime(t, a+"/src/b.c")
	r.WTFS("restore", "a", "built")
	if mtime(t, a+"/src/a.c") <= mtime(t, r.Base+"/outside") {
		t.Error("a restored source is not newer than output that is kept outside the sandbox")
	}
	rig.Equal(t, "an unchanged source's mtime", mtime(t, a+"/src/b.c"), untouched)
	rig.Equal(t, "from after a build", rebuilt(r, "a"), "src/a.o app int a; int b; int c;")
}

func TestRestoreReturnsFromAnotherBranchAndFromARebase(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Commit(a, map[string]string{"README": "mine\n"})
	r.Commit(r.Dir, map[string]string{"README": "theirs\n"})
	state := func() string { return r.Sh(a, "git rev-parse task/a; git status") + gitState(r, a) }
	before := state()
	r.Sh(a, "wtfs checkpoint a before; git rebase main || true")
	during := state()
	r.Sh(a, "wtfs checkpoint a during; echo both >README; git add README; git rebase --continue; git checkout -qb side")
	after := state()

	r.WTFS("restore", "a", "during")
	rig.Equal(t, "during the rebase", state(), during)
	r.Sh(a, "echo again >README; git add README; git rebase --continue")
	r.WTFS("restore", "a", "before")
	rig.Equal(t, "before it", state(), before)
	r.WTFS("restore", "a", "before-restore-1")
	rig.Equal(t, "on the other branch", state(), after)
}

func TestRestoreWithASubmoduleLeavesOutputAsOldAsItWas(t *testing.T) {
	r := withMake(t)
	r.Sh(r.Dir, "git clone -q . ../module; git submodule -q add ../module module; git commit -qm module")
	a := r.Sandbox("a")
	r.Sh(a, "git submodule -q update --init; make; wtfs checkpoint a; echo 'int A;' | tee module/src/a.c >src/a.c; make")
	later := mtime(t, a+"/app")
	r.WTFS("restore", "a", "1")
	rig.Equal(t, "the output is dated as it was", mtime(t, a+"/app") < later, true)
	rig.Equal(t, "the submodule's source is newer", mtime(t, a+"/module/src/a.c") > later, true)
	rig.Equal(t, "status", status(r, a), "")
}

func TestRestoreAfterAnUndeletionUnderAnotherName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Sh(a, someWork)
	want := gitState(r, a)
	r.WTFS("checkpoint", "a")
	r.Sh(a, damage)
	r.Sh(r.Dir, "wtfs rm --force a; wtfs new a; wtfs undelete a b; wtfs restore b 1")
	b := r.WTFS("path", "b")
	rig.Equal(t, "git's state", gitState(r, b), want)
	rig.Equal(t, "branch", r.Git(b, "branch", "--show-current"), "task/b")
}
