package isolation_test

import (
	"os"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestContainers(t *testing.T) {
	t.Parallel()
	r := rig.Empty(t)
	r.Dir += " with spaces"
	r.Init()
	podman := r.Podman()
	path := r.Sandbox("a")
	r.Sandbox("b")
	r.Sh(r.Dir, "git worktree add -q ../plain")
	host := func() string {
		return r.Sh(r.Dir, "git worktree list --porcelain | grep -v HEAD; git rev-parse main task/b; cat .git/config .git/worktrees/*/gitdir")
	}
	before := host()

	for _, user := range []string{"0", "1234"} {
		result := r.Try(r.Dir, "sh", "-ec", podman.Run+` --user `+user+` $(wtfs container a) `+podman.Image+` sh -ec '
			pwd; find /tmp -name sock -o -name journal
			echo `+user+` >>README; mkdir dir`+user+`; echo new >dir`+user+`/file
			git add -A; git commit -qm "by `+user+`"; git stash -q; git config own.setting 1
			git worktree prune; git worktree repair 2>/dev/null; git gc -q
			! git branch -f task/b 2>/dev/null || exit 1
			git -c core.hooksPath=/dev/null branch -f main; git status --porcelain'`)
		rig.Equal(t, "a container of user "+user, result, rig.Result{Stdout: "/workspace\n"})
		rig.Equal(t, "its commit", r.Git(r.Dir, "log", "-1", "--format=%s %an", "task/a"), "by "+user+" Test")
		rig.Equal(t, "the host", host(), before)
	}
	rig.Equal(t, "state", r.States()["a"], api.IsHeld)
	if os.WriteFile(path+"/README", nil, 0) == nil {
		t.Error("the public path took a write while a container held the sandbox")
	}

	reader := r.Try(r.Dir, "sh", "-ec", podman.Run+` --user 1234 $(wtfs container a --read-only --at /src) `+podman.Image+` sh -ec '
		pwd; tail -1 README; git status --porcelain; git log -1 --format=%s; ! touch x 2>/dev/null || exit 1; ! git commit -q --allow-empty -m x 2>/dev/null'`)
	rig.Equal(t, "a reader", reader, rig.Result{Stdout: "/src\n1234\nby 1234\n"})

	// What lets the container's users in lies where no other user can reach it.
	for _, dir := range []string{r.Base + "/run/wtfs", r.Dir + "/.git/wtfs"} {
		info, err := os.Stat(dir)
		rig.Must(t, err)
		rig.Equal(t, "the mode of "+dir, info.Mode().Perm(), 0o700)
	}

	r.WTFS("container", "a", "--release")
	rig.Equal(t, "state", r.States()["a"], api.Mounted)
	rig.Equal(t, "afterwards", r.Sh(path, "echo more >>dir1234/file; git commit -qam host; git status --porcelain; find . ! -user $(id -u); git fsck --no-dangling --no-progress"), "")
	rig.Equal(t, "a run after it", agent(r, "a", "git commit -q --allow-empty -m run; git log -2 --format=%s"), "run\nhost")
}

func TestMissingUserAllowOtherIsExplained(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// This fusermount3 refuses as the real one does without the line in /etc/fuse.conf.
	installed := r.Sh(r.Base, "command -v fusermount3")
	rig.Write(t, r.Base+"/bin/fusermount3", `#!/bin/sh
case $2 in *allow_other*) echo "fusermount3: option allow_other only allowed if 'user_allow_other' is set in /etc/fuse.conf" >&2; exit 1; esac
exec `+installed+` "$@"`)
	rig.Must(t, os.Chmod(r.Base+"/bin/fusermount3", 0o755))
	r.Setenv("PATH", r.Base+"/bin:"+r.Sh(r.Base, `echo "$PATH"`))

	r.Sandbox("a")
	result := r.Try(r.Dir, "wtfs", "container", "a")
	if result.Code != 0 || !strings.Contains(result.Stderr, "user_allow_other") || !strings.Contains(result.Stdout, ":/workspace") {
		t.Errorf("got %+v", result)
	}
	r.Git(r.Dir, "config", "wtfs.allowOther", "true")
	r.Fails(1, "user_allow_other", "new", "b")
	rig.Equal(t, "branches", r.Git(r.Dir, "branch", "--format=%(refname:short)"), "main\ntask/a")
}
