package crash_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
	"github.com/wtfs-dev/wtfs/journal"
)

func contents(r *rig.Repo) []string {
	names, _ := filepath.Glob(state(r, "layers", "*", "*"))
	return names
}

func inodeOf(t testing.TB, path string) journal.NodeID {
	info, err := os.Lstat(path)
	rig.Must(t, err)
	return journal.NodeID(info.Sys().(*syscall.Stat_t).Ino)
}

// contentOf returns the content file of a file that has only one.
func contentOf(r *rig.Repo, path string) string {
	names, _ := filepath.Glob(state(r, "layers", "*", fmt.Sprint(inodeOf(r.T, path))))
	if len(names) != 1 {
		r.T.Fatalf("%s has the content files %q", path, names)
	}
	return names[0]
}

// wantRepair wants fsck to find some faults, to find them again since it has
// changed nothing, and to repair them.
func wantRepair(r *rig.Repo, faults ...string) {
	r.T.Helper()
	for _, out := range []string{r.Fails(1, "", "fsck").Stdout, r.WTFS("fsck", "--repair")} {
		for _, fault := range faults {
			rig.Contains(r.T, "fsck", out, fault)
		}
	}
	if out := r.WTFS("fsck"); strings.Contains(out, "\n") {
		r.T.Errorf("after a repair: %s", out)
	}
}

func TestFsckFindsNothingInOrdinaryUse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	rig.Equal(t, "where wtfs is unused", r.WTFS("fsck")+fmt.Sprint(rig.Exists(state(r))), "all is well; sandboxes checked: 0false")
	top := r.Sandbox("a")
	r.Sh(top, "echo 1 >> README; ln README link; mv src/lib lib; rm src/a.c; wtfs checkpoint a one; echo 2 >> README; rm -r lib; git commit -qam x")
	r.Sh(r.Dir, "wtfs fork a b; wtfs fork a c; wtfs restore a one; wtfs unmount b; wtfs rm --force c")
	busy := r.Start(top, "sh", "-ec", "exec 3>open; rm open; while :; do mkdir d; echo x > d/f; echo y >> src/b.c; rm -r d; echo busy; done")
	busy.Await(t, "busy")
	for range 3 {
		rig.Equal(t, "fsck", r.WTFS("fsck", "--repair"), "all is well; sandboxes checked: 3")
	}
	rig.Equal(t, "JSON", r.WTFS("fsck", "--json"), `{"sandboxes":3,"faults":[]}`)
}

func TestFsckMendsContentsAndNames(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	r.Sh(top, "for f in short lost nameless whole; do echo 0123456789 > $f; done")
	short, lost, nameless := contentOf(r, top+"/short"), contentOf(r, top+"/lost"), inodeOf(t, top+"/nameless")
	r.WTFS("daemon", "stop")
	rig.Must(t, errors.Join(os.Truncate(short, 3), os.Remove(lost)))
	rig.Write(t, filepath.Dir(short)+"/77", "stray")
	id, _ := strconv.ParseUint(filepath.Base(filepath.Dir(short)), 10, 64)
	j, err := journal.Open(state(r, "journal"))
	rig.Must(t, err)
	var b journal.Batch
	b.DeleteEntry(journal.LayerID(id), journal.Link{Parent: 1, Name: "nameless"})
	b.PutEntry(journal.LayerID(id), journal.Entry{Link: journal.Link{Parent: 1, Name: "dangling"}, Node: nameless + 100, Position: uint64(nameless + 101)})
	rig.Must(t, errors.Join(j.Commit(&b), j.Close()))

	wantRepair(r, `"short" has 3 of its 11 bytes`, `"lost" has 0 of its 11`, "no record has layers/", `"nameless" is missing`, `"dangling" is a name without a file`)
	rig.Equal(t, "files", r.Sh(top, "ls; cat short lost nameless whole"), "README\nlost\nnameless\nshort\nsrc\nwhole\n0120123456789\n0123456789")
	rig.Equal(t, "the stray", r.Sh(state(r), "cat lost+found/*/layers/*/77"), "stray")
}

func TestFsckMendsGitsEntries(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	r.Commit(top, map[string]string{"work": "work"})
	tip, admin := r.Git(top, "rev-parse", "HEAD"), r.Git(top, "rev-parse", "--absolute-git-dir")
	pin := r.Git(r.Dir, "for-each-ref", "--format=%(refname)", "refs/wtfs/")
	r.WTFS("checkpoint", "a", "one")
	r.Sh(r.Dir+"/.git", `for f in wtfs/sandboxes/*/checkpoints/*/index refs/wtfs/*/checkpoints/*; do : > $f; done`)
	r.Run(r.Base, "cp", "-r", admin, strings.TrimRight(admin, "0123456789")+"77")
	r.Git(r.Dir, "update-ref", "refs/wtfs/77/removed", tip)
	r.Git(r.Dir, "update-ref", "-d", pin)
	rig.Write(t, r.Dir+"/.git/refs/heads/task/a", "")
	rig.Write(t, r.Dir+"/.git/refs/heads/task/unfinished", "")
	rig.Write(t, admin+"/index", "not an index")
	r.Sh(r.Dir, "touch -d 2000-01-01 .git/refs/heads/task/a.lock; touch "+admin+"/ORIG_HEAD.lock")

	wantRepair(r, pin, "its branch task/a is gone", "cannot read its index", "number 77", "task/unfinished is empty", "task/a.lock", `"one" has lost its index`, `"one" has no ref`)
	rig.Must(t, os.Remove(admin+"/ORIG_HEAD.lock")) // it might have been in use
	r.WTFS("restore", "a", "one")
	rig.Equal(t, "the branch", r.Git(top, "rev-parse", "HEAD"), tip)
	rig.Equal(t, "worktrees", strings.Count(r.Git(r.Dir, "worktree", "list"), "\n")+1, 2)
	rig.Equal(t, "the stray's commit", r.Git(top, "rev-parse", "refs/wtfs-lost/77/removed"), tip)
	rig.Equal(t, "status", r.Git(top, "status", "--porcelain"), "")

	blob := r.Git(r.Dir, "rev-parse", "HEAD:README")
	rig.Must(t, os.Remove(r.Dir+"/.git/objects/"+blob[:2]+"/"+blob[2:]))
	rig.Contains(t, "fsck", r.Fails(1, "", "fsck", "--repair").Stdout, "git lacks part of its base")
}

func TestADamagedJournalCostsNoFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ harm, survives string }{
		"scribbled log":       {`f=$(ls journal/*.mem); printf XXXX | dd of=$f bs=1 conv=notrunc seek=$(grep -abo -m1 second $f | head -1 | cut -d: -f1)`, "early\ngrown\n"},
		"deleted":             {"rm -r journal", ""},
		"deleted, mark too":   {"rm -r journal journal.synced", ""},
		"scribbled manifest":  {"printf XXXX | dd of=journal/MANIFEST conv=notrunc", ""},
		"deleted with tables": {"rm journal/*", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			top := r.Sandbox("a")
			r.Sh(top, "echo early > first; sync first; echo late > second; echo grown >> first; git add second; git commit -q -m work; sync second")
			r.Sh(top, "mkdir last") // or the intake would still have the transaction that is harmed
			r.KillDaemon()
			r.Sh(state(r), c.harm)
			for range 2 {
				r.Fails(1, "wtfs fsck --repair", "list")
				rig.Contains(t, "fsck", r.Fails(1, "", "fsck").Stdout, "the journal is damaged")
			}
			rig.Equal(t, "content files", len(contents(r)), 2)

			rig.Contains(t, "the repair", r.WTFS("fsck", "--repair"), "lost+found")
			r.WTFS("fsck")
			rig.Equal(t, "the branch", r.Git(r.Dir, "log", "-1", "--format=%s", "task/a"), "work")
			r.Sh(r.Sandbox("b"), "for f in 1 2 3 4 5 6; do echo other > $f; done")
			lost := r.Sh(state(r), "cat lost+found/*/layers/*/*")
			if c.survives == "" {
				rig.Equal(t, "lost+found", lost, "early\ngrown\nlate")
				return
			}
			rig.Equal(t, "lost+found", lost, "late")
			rig.Equal(t, "the file from before the damage", rig.Read(t, top+"/first"), c.survives)
		})
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	rig.Write(t, top+"/work", "work")
	r.WTFS("daemon", "stop")
	const listing = "find journal layers -type f | sort | xargs cksum"
	before := r.Sh(state(r), listing)
	rig.Write(t, state(r, "format"), "2\n")
	r.Fails(1, "in format 2, and this wtfs reads format 1; install a newer wtfs", "list")
	r.Fails(1, "install a newer wtfs", "fsck", "--repair")
	rig.Equal(t, "the state", r.Sh(state(r), listing), before)
	rig.Write(t, state(r, "format"), "\ufeff1\r\n\r\n")
	rig.Equal(t, "the work", rig.Read(t, r.WTFS("path", "a")+"/work"), "work")
}

func TestFsckFindsDamageUnderARunningDaemon(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	rig.Write(t, r.Sandbox("a")+"/work", "work")
	r.WTFS("daemon", "stop") // leaves a table
	r.WTFS("list")
	r.Sh(state(r, "journal"), "printf XXXX | dd of=$(ls ./*.sst | head -1) bs=1 seek=20 conv=notrunc")
	rig.Contains(t, "fsck", r.Fails(1, "", "fsck", "--repair").Stdout, "wtfs daemon stop")
	r.WTFS("daemon", "stop", "--force")
	r.WTFS("fsck", "--repair")
	rig.Equal(t, "lost+found", r.Sh(state(r), "cat lost+found/*/layers/*/*"), "work")
}

// A power cut can leave a file with its length and without its bytes.
func TestAStartMendsGitFilesOfZeros(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	r.Sh(top, "echo work > work; wtfs checkpoint a c")
	for _, files := range []string{"worktrees/*/index wtfs/sandboxes/*/checkpoints/*/index", "worktrees/*/HEAD refs/heads/task/a refs/wtfs/*/base"} {
		r.WTFS("daemon", "stop")
		r.Sh(r.Dir+"/.git", "for f in "+files+"; do head -c $(stat -c %s $f) /dev/zero > zeros; mv zeros $f; done")
		r.WTFS("restore", "a", "c")
		rig.Equal(t, "status", r.Git(top, "status", "--porcelain", "--branch"), "## task/a\n?? work")
		r.Sh(r.Dir, "wtfs fsck; git fsck --no-dangling")
	}
}
