package release_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

// picture describes all that eject must keep of a worktree.
func picture(r *rig.Repo, dir string) string {
	r.T.Helper()
	return r.Sh(dir, `
		find . -name .git -prune -o -type d -printf '%p %m %T@\n' -o -printf '%p %y %m %T@ %s %n %l\n' | sort
		find . -name .git -prune -o -type f -exec cksum {} + | sort
		git ls-files --stage; git --no-optional-locks status --porcelain=v2 --branch --ignored; git reflog`)
}

func wantNoTrace(r *rig.Repo) {
	r.T.Helper()
	rig.Equal(r.T, "what is left in git's directory", r.Sh(r.Dir, `find .git -name '*wtfs*'; git for-each-ref refs/wtfs; grep -i 'wtfs[.+]' .git/config || true`), "")
	rig.Equal(r.T, "what is left beside the worktrees", r.Sh(r.Base, `find . -name '.ejecting*'`), "")
	rig.Equal(r.T, "mounts", len(r.Mounts()), 0)
	if list := r.Git(r.Dir, "worktree", "list", "--porcelain"); strings.Contains(list, "locked") || strings.Contains(list, "prunable") {
		r.T.Errorf("worktrees: got %s, want none locked or prunable", list)
	}
	r.Git(r.Dir, "gc", "-q", "--prune=now")
	r.Git(r.Dir, "fsck", "--no-progress")
}

func TestEjectLeavesPlainWorktrees(t *testing.T) {
	t.Parallel()
	t.Run("files", func(t *testing.T) {
		t.Parallel()
		ejectEverything(t, rig.New(t))
	})
	t.Run("reftable", func(t *testing.T) {
		t.Parallel()
		r := rig.NewestGit(t)
		r.Init("--ref-format=reftable")
		ejectEverything(t, r)
	})
}

func ejectEverything(t *testing.T, r *rig.Repo) {
	a, parked, rebasing := r.Sandbox("a"), r.Sandbox("feat/parked"), r.Sandbox("rebasing")
	r.Commit(a, map[string]string{"committed": "c"})
	r.Sh(a, `echo staged >README; git add README; echo unstaged >>README; rm src/b.c; mv src/lib lib
		mkdir -p build/locked empty; echo o >build/locked/x.o; chmod 555 build/locked; echo '#!' >tool; chmod 750 tool
		ln tool hard; ln -s nowhere soft; mkfifo pipe; echo n >"$(printf 'odd\nname')"; touch -d '2001-02-03 04:05:06.789' tool
		git init -q nested`)
	rig.Must(t, syscall.Setxattr(a+"/tool", "user.note", []byte("kept"), 0))
	rig.Write(t, parked+"/notes", "parked")
	r.Commit(r.Dir, map[string]string{"README": "theirs\n"})
	r.Commit(rebasing, map[string]string{"README": "ours\n"})
	r.Sh(rebasing, "! git rebase main")
	r.WTFS("run", "a", "--", "sh", "-ec", "for n in 1 2 3; do echo $n >src/a.c; git stash push -q -m private$n src/a.c; done")
	r.Sandbox("removed")
	r.WTFS("rm", "removed")
	before := map[string]string{a: picture(r, a), parked: picture(r, parked), rebasing: picture(r, rebasing)}
	r.WTFS("unmount", "feat/parked")

	var actions []api.Action
	for _, o := range rig.JSON[[]api.Outcome](r, "eject") {
		actions = append(actions, o.Action)
	}
	rig.Equal(t, "outcomes", fmt.Sprint(actions), "[ejected ejected ejected purged]")
	for dir, want := range before {
		rig.Equal(t, dir, picture(r, dir), want)
	}
	wantNoTrace(r)
	if syscall.Setxattr(r.Dir, "user.probe", nil, 0) == nil { // the disk has them
		_, err := syscall.Getxattr(a+"/tool", "user.note", nil)
		rig.Must(t, err)
	}
	rig.Equal(t, "stash", r.Git(a, "stash", "list", "--format=%gs"), "On task/a: private3\nOn task/a: private2\nOn task/a: private1")
	rig.Equal(t, "its oldest entry", r.Git(a, "show", "stash@{2}:src/a.c"), "1")
	rig.Equal(t, "after the rebase", r.Sh(rebasing, "echo both >README; git add README; git rebase --continue >&2; git branch --show-current"), "task/rebasing")
	rig.Equal(t, "an edit", r.Sh(parked, "echo 'int z;' >src/a.c; git diff --name-only"), "src/a.c")

	r.WTFS("eject")
	r.Sandbox("again")
	r.WTFS("eject")
	rig.Equal(t, "worktrees after using wtfs again", strings.Count(r.Git(r.Dir, "worktree", "list"), "\n"), 4)
	r.Git(r.Dir, "worktree", "remove", "--force", parked)
}

func TestEjectKeepsSubmodulesAndCommitsOnOthersBranches(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sh(r.Base, "git clone -q repo library; cd repo; git submodule -q add ../library vendor/library; git commit -qm submodule; git branch other")
	a := r.Sandbox("a")
	r.Sh(a, "git submodule -q update --init; cd vendor/library; git commit -q --allow-empty -m inner")
	r.WTFS("run", "a", "--", "sh", "-ec", "git -c core.hooksPath=/dev/null update-ref refs/heads/other $(git commit-tree -m stray -p other other^{tree})")
	r.WTFS("eject")
	wantNoTrace(r)
	r.Sh(r.Dir, "rm -r .git/modules/vendor/library/objects/*") // the worst that its origin's gc can do
	rig.Equal(t, "the submodule", r.Sh(a+"/vendor/library", "git status --porcelain; git log --format=%s"), "inner\nchange")
	rig.Equal(t, "the kept commit", r.Git(r.Dir, "for-each-ref", "--format=%(subject)", "refs/heads/task/a-kept-*"), "stray")
}

func TestEjectRefusesWhatItWouldLose(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("first")
	a := r.Sandbox("a")
	refused := func(text string) {
		t.Helper()
		r.Fails(3, text, "eject")
		rig.Equal(t, "an innocent sandbox", r.States()["first"], api.Mounted)
	}
	for text, command := range map[string][]string{"held": {"wtfs", "run", "a", "--"}, "in use": {"env", "-C", a}} {
		p := r.Start(r.Dir, append(command, "sh", "-c", "echo ready; exec sleep 100")...)
		p.Await(t, "ready")
		refused(text)
		p.Kill()
	}
	r.Fails(3, "closed", "run", "a", "--", "wtfs", "eject")
	r.WTFS("checkpoint", "a", "one")
	refused("1 checkpoint")
	r.WTFS("rm", "a")
	refused("wtfs undelete")
	r.WTFS("undelete", "a")
	r.WTFS("checkpoint", "a", "one", "--delete")
	rig.Write(t, a+"/work", "w")
	r.WTFS("rm", "--force", "a")
	refused("wtfs undelete")
	r.WTFS("undelete", "a")

	// Commits from a shallow fetch stay in the agent's own git dir.
	r.Sh(r.Base, "git init -q far; cd far; for n in 1 2; do git commit -q --allow-empty -m $n; done")
	r.WTFS("run", "a", "--", "git", "fetch", "-q", "--depth=1", "file://"+r.Base+"/far", "main:far")
	refused("without --depth")
	r.Git(r.Dir, "fetch", "-q", r.Base+"/far", "main")
	r.Run(a, "wtfs", "eject")
	rig.Equal(t, "work", rig.Read(t, a+"/work"), "w")
	rig.Equal(t, "the fetched branch", r.Git(a, "rev-list", "--count", "--branches=task/a-kept-*"), "2")
}

// Each case stops the daemon in a command that eject runs, and kills it there.
func TestKilledEjectLosesNothing(t *testing.T) {
	t.Parallel()
	for step, at := range map[string]struct{ program, arguments string }{
		"copying":           {"cp", "*.ejecting-*"},
		"registered":        {"git", "*--no-untracked-cache*"},
		"in place":          {"git", "*--create-reflog*"},
		"forgetting":        {"git", "*purge?sandbox*"},
		"dropping settings": {"git", "*--remove-section?includeif*"},
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			program, err := exec.LookPath(at.program)
			rig.Must(t, err)
			trap, stopped := r.Base+"/bin/"+at.program, r.Base+"/stopped"
			rig.Write(t, trap, fmt.Sprintf("#!/bin/sh\ncase \"$*\" in %s) if mkdir %s 2>/dev/null; then "+
				"while kill -0 $PPID; do sleep 0.02; done; exit 1; fi; esac\nexec %s \"$@\"\n", at.arguments, stopped, program))
			rig.Must(t, os.Chmod(trap, 0o755))
			r.Setenv("PATH", r.Base+"/bin:"+filepath.Dir(rig.Binary)+":"+os.Getenv("PATH"))
			a := r.Sandbox("a")
			r.Commit(a, map[string]string{"committed": "c"})
			r.WTFS("run", "a", "--", "sh", "-ec", "echo 1 >README; git stash -q; git checkout -q --detach; echo 2 >README; git add README")
			before, d := picture(r, a), r.Daemon()

			eject := r.Start(r.Dir, "wtfs", "eject")
			rig.Eventually(t, "eject to get there", func() bool { return rig.Exists(stopped) })
			rig.Must(t, syscall.Kill(d.PID, syscall.SIGKILL))
			rig.Equal(t, "exit status", eject.Wait(), 1)
			r.WTFS("list")
			rig.Equal(t, "after the kill", picture(r, a), before)
			rig.Write(t, a+"/later", "written in between")
			before = picture(r, a)

			r.WTFS("eject")
			rig.Equal(t, "after finishing", picture(r, a), before)
			wantNoTrace(r)
			rig.Equal(t, "stash and branch", r.Sh(a, "git stash list | wc -l; git show task/a:committed"), "1\nc")
		})
	}
}

func TestEjectOnAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("a small disk needs root")
	}
	r := rig.Empty(t)
	disk := r.Base + "/disk"
	r.Sh(r.Base, "mkdir disk; mount -t tmpfs -o size=160m small disk")
	t.Cleanup(func() {
		r.Try(r.Dir, "wtfs", "daemon", "stop", "--force")
		r.Run(r.Base, "umount", "--lazy", disk)
	})
	r.Dir = disk + "/repo"
	r.Init()
	a := r.Sandbox("a")
	r.Sh(a, "yes | head -c 80000000 >big.o; echo staged >README; git add README")
	before := picture(r, a)
	r.Fails(1, "No space left", "eject")
	rig.Equal(t, "state", r.States()["a"], api.Mounted)
	rig.Equal(t, "after the failure", picture(r, a), before)
	r.Run(r.Base, "mount", "-o", "remount,size=400m", disk)
	r.WTFS("eject")
	rig.Equal(t, "with room", picture(r, a), before)
	wantNoTrace(r)
}

func TestEjectStopsAtAFileThatItMayNotRead(t *testing.T) {
	t.Parallel()
	if os.Geteuid() == 0 {
		t.Skip("root may read any file")
	}
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Sh(a, "echo kept >src/closed; chmod 0 src/closed; chmod 555 src")
	r.Fails(1, "'src/closed'", "eject")
	r.Sh(a, "chmod 400 src/closed")
	r.WTFS("eject")
	rig.Equal(t, "the file", rig.Read(t, a+"/src/closed"), "kept\n")
	wantNoTrace(r)
}
