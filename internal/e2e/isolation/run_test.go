package isolation_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestRunBehavesAsTheCommandWould(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	path := r.Sandbox("a")
	for script, want := range map[string]string{
		`wtfs run a -- sh -c 'exit 42' || echo $?`:                      "42",
		`wtfs run a -- sh -c 'kill -TERM $$' || echo $?`:                "143",
		`wtfs run a -- no-such-program 2>/dev/null || echo $?`:          "127",
		`wtfs run a -- ./README 2>/dev/null || echo $?`:                 "126",
		`echo piped | wtfs run a -- cat`:                                "piped",
		`wtfs run a -- sh -c 'echo three >&3; echo five >&5' 3>&1 5>&1`: "three\nfive",
		`wtfs run a -- printf '%s|' '' 'a b' --json "$(printf '\377')"`: "|a b|--json|\xff|",
		`wtfs run a -- id -u`:                                           fmt.Sprint(os.Getuid()),
		`umask 027; wtfs run a -- sh -c umask`:                          "0027",
		`trap '' HUP; wtfs run a -- sh -c 'kill -HUP $$; echo alive'`:   "alive",
		`GIT_DIR=$PWD/.git GIT_INDEX_FILE=x OLDPWD=/ KEPT=1 wtfs run a -- sh -c 'echo "$GIT_DIR$GIT_INDEX_FILE$OLDPWD$KEPT $WTFS_NAME $PWD"'`: "1 a " + path,
	} {
		rig.Equal(t, script, r.Sh(r.Dir, script), want)
	}
	if os.Getuid() != 0 {
		rig.Contains(t, "capabilities", r.WTFS("run", "a", "--", "grep", "CapPrm", "/proc/self/status"), "0000000000000000")
	}
}

func TestSignalsReachTheCommandAndItsDeathIsRelayed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	p := r.Start(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", `trap 'echo caught; kill $!; trap - INT; kill -INT $$' INT; sleep 600 & echo ready; wait`)
	p.Await(t, "ready")
	rig.Must(t, p.Process.Signal(syscall.SIGINT))
	p.Wait()
	rig.Equal(t, "output", p.Output(), "ready\ncaught\n")
	rig.Equal(t, "the signal that ended wtfs", p.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGINT)
}

func TestJobControlOnATerminal(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	rig.Write(t, r.Base+"/job", `trap 'n=$((n+1)); echo "interrupt $n"' INT; [ -t 0 ] && echo "on a terminal"
until read -r line; do :; done; echo "read $line"; kill -STOP $$; echo "went on after $n"`)
	shell := r.Command(r.Dir, "bash", "--norc", "-i")
	shell.SysProcAttr = nil
	terminal, err := pty.Start(shell)
	rig.Must(t, err)
	defer func() { _ = terminal.Close(); _ = shell.Wait() }()
	var seen string
	step := func(keys, want string) {
		t.Helper()
		_, err := terminal.WriteString(keys)
		rig.Must(t, err)
		for buf := make([]byte, 4096); !strings.Contains(seen, want); {
			n, err := terminal.Read(buf)
			if seen += string(buf[:n]); err != nil {
				t.Fatalf("after %q, waiting for %q: %v\n%s", keys, want, err, seen)
			}
		}
		_, seen, _ = strings.Cut(seen, want)
	}
	step("wtfs run a -- sh "+r.Base+"/job\n", "on a terminal")
	step("\x03", "interrupt 1")
	step("\x1a", "Stopped")
	step("fg\n", "wtfs run a")
	step("typed\n", "read typed")
	step("", "Stopped") // the command stopped itself alone
	step("fg\n", "went on after 1")
	step("echo status $?; exit\n", "status 0")
}

func TestOneHolderAtATime(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	path := r.Sandbox("a")
	p := r.Start(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", "echo $$ holding; exec sleep 600")
	p.Await(t, "holding")
	rig.Equal(t, "state", r.States()["a"], api.IsHeld)
	r.Fails(3, "--join", "run", "a", "--", "true")
	r.Fails(3, "held by", "rm", "a")
	r.Fails(3, "held by", "unmount", "a")
	r.Fails(3, "held by", "daemon", "stop")
	r.Fails(3, "held by", "container", "a")
	r.WTFS("run", "a", "--join", "--", "sh", "-c", "echo joined >note")
	rig.Equal(t, "the public path", rig.Read(t, path+"/note"), "joined\n")
	rig.Equal(t, "state after the joiner", r.States()["a"], api.IsHeld)

	var command int
	_, err := fmt.Sscan(p.Output(), &command)
	rig.Must(t, err)
	rig.Must(t, p.Process.Kill())
	p.Wait()
	rig.Equal(t, "state after a kill", r.States()["a"], api.Mounted)
	rig.Write(t, path+"/note", "the user's again")
	rig.Eventually(t, "the command to die with its holder", func() bool { return !rig.Alive(command) })
}

func TestAHoldIsRefusedWhileAFileIsOpenForWriting(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	path := r.Sandbox("a")
	p := r.Start(r.Dir, "sh", "-c", `exec 3>>"$0"/README; echo open; exec sleep 600`, path)
	p.Await(t, "open")
	rig.Eventually(t, "exec", func() bool { return proc.Name(p.Process.Pid) == "sleep" })
	r.Fails(3, fmt.Sprintf("process %d (sleep) has %s/README open for writing", p.Process.Pid, path), "run", "a", "--", "true")
	p.Kill()
	r.WTFS("run", "a", "--", "true")
}

func TestWhatOutlivesAHoldStaysConfined(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a, b := r.Sandbox("a"), r.Sandbox("b")
	r.Setenv("B", r.Base)
	r.WTFS("run", "a", "--", "sh", "-c", `setsid -f timeout 100 sh -c 'until [ -e $B/go ]; do sleep 0.02; done
		touch late; cd /; touch $B/repo.wtfs/b/late $B/repo/late; echo done' >$B/out 2>&1`)
	r.WTFS("run", "b", "--", "true") // its end is a chance to forget namespaces
	rig.Write(t, r.Base+"/go", "")
	rig.Eventually(t, "the straggler", func() bool { return strings.Contains(rig.Read(t, r.Base+"/out"), "done") })
	for _, dir := range []string{a, b, r.Dir} {
		rig.Equal(t, dir+"/late exists", rig.Exists(dir+"/late"), false)
	}
}

func TestKernelCachesLastFromOneRunToTheNext(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	r.WTFS("run", "a", "--", "sh", "-c", "ls -R; cat src/*.c; cat src/*.c; ls -R") // the second read refreshes atime
	// With the server stopped, only the kernel can answer.
	r.Setenv("SERVER", fmt.Sprint(r.Daemon().PID))
	out := r.WTFS("run", "a", "--", "sh", "-c", `kill -STOP $SERVER; timeout -s KILL 20 sh -c 'ls src/lib; cat src/a.c'; kill -CONT $SERVER`)
	rig.Equal(t, "what the second run read", out, "c.c\nint a;")
}

func TestInPlace(t *testing.T) {
	t.Parallel()
	for _, root := range []string{"", ".claude/worktrees"} {
		r := rig.New(t)
		r.Git(r.Dir, "config", "wtfs.root", root)
		r.Setenv("REPO", r.Dir)
		var agents []*rig.Process
		for _, name := range []string{"a", "b"} {
			agents = append(agents, r.Start(r.Dir, "wtfs", "run", name, "--in-place", "--", "sh", "-ec", `
				echo $WTFS_NAME >$REPO/README; touch $HOME/$WTFS_NAME
				until [ -e $HOME/a ] && [ -e $HOME/b ]; do sleep 0.02; done
				pwd; cat $REPO/README; git status --porcelain; git commit -qam $WTFS_NAME; git rev-parse --show-toplevel; wtfs list >/dev/null`))
		}
		for i, name := range []string{"a", "b"} {
			rig.Equal(t, "exit status", agents[i].Wait(), 0)
			output, _, _ := strings.Cut(agents[i].Output(), "wtfs: sandbox")
			rig.Equal(t, "output", output, r.Dir+"\n"+name+"\n M README\n"+r.Dir+"\n")
			rig.Equal(t, "its commit", r.Git(r.Dir, "show", "task/"+name+":README"), name)
		}
		rig.Equal(t, "the checkout's status", r.Git(r.Dir, "status", "--porcelain"), "")
	}
}

func TestWithoutNamespacesNothingRunsSilently(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.Sandbox("b")
	r.Sandbox("a")
	result := r.Try(r.Dir, "bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/", "wtfs", "run", "a", "--", "touch", r.Base+"/ran")
	if result.Code != 1 || !strings.Contains(result.Stderr, "user.max_user_namespaces") || rig.Exists(r.Base+"/ran") {
		t.Errorf("got %+v", result)
	}

	r.Sh(r.Dir, "git config --global wtfs.confine false")
	r.Fails(1, "Read-only", "run", "a", "--", "touch", r.Dir+"/x") // only the repository's own config can permit it
	r.Git(r.Dir, "config", "wtfs.confine", "false")
	result = r.Try(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", `echo x >f && git add f && git commit -qm f && ! touch "$0/f" && ! touch "$1/g"`, b, r.Dir+".wtfs/a")
	if result.Code != 0 || !strings.Contains(result.Stderr, "wtfs.confine is false") {
		t.Errorf("got %+v", result)
	}
	rig.Equal(t, "its commit", r.Git(r.Dir, "show", "task/a:f"), "x")
}

func TestViewsAreLiveAndLeaveGitAlone(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		public, view := r.Sandbox("a"), r.WTFS("view", "a")
		look := func(dir string) string { return r.Sh(dir, "ls -R src; cat README; stat -c '%a %h' README") }
		step := func(write func(script string), script string) {
			t.Helper()
			look(view) // fills the caches
			look(public)
			write(script)
			rig.Equal(t, "the view after "+script, look(view), look(public))
		}
		direct := func(script string) { r.Sh(public, script) }
		joined := func(script string) { r.WTFS("run", "a", "--join", "--", "sh", "-ec", script) }
		step(direct, "echo longer text >README; touch src/new; chmod 600 README; git add README")
		rig.Equal(t, "the view's status", r.Git(view, "status", "--porcelain"), "M  README\n?? src/new")

		hold(r, "a")
		for _, script := range []string{"echo LONGER TEXT | dd of=README conv=notrunc status=none", ": >README", "mv src/lib src/moved; rm src/a.c", "ln README src/link", "git add -A; git commit -qm agent", "echo x >README"} {
			step(joined, script)
			rig.Equal(t, "the agent's own look", r.WTFS("run", "a", "--join", "--", "sh", "-c", "ls -R src; cat README; stat -c '%a %h' README"), look(view))
		}
		const state = `git rev-parse HEAD; cksum <"$(git rev-parse --git-path index)"`
		before := r.WTFS("run", "a", "--join", "--", "sh", "-ec", state)
		for _, dir := range []string{view, public} {
			result := r.Try(dir, "sh", "-ec", "git status --porcelain; git diff --name-only; git log -1 --format=%s; git branch --show-current")
			rig.Equal(t, "git in "+dir, result, rig.Result{Stdout: " M README\n M src/link\nREADME\nsrc/link\nagent\ntask/a\n"})
			for _, script := range []string{"git add -A", "git commit -m x --allow-empty", "git reset --soft HEAD~", "git switch -c other", "git stash"} {
				if r.Try(dir, "sh", "-c", script).Code == 0 {
					t.Errorf("%s succeeded in %s", script, dir)
				}
			}
		}
		rig.Equal(t, "the agent's HEAD and index", r.WTFS("run", "a", "--join", "--", "sh", "-ec", state), before)
		r.WTFS("view", "a", "--close")
		rig.Equal(t, "the view exists", rig.Exists(view), false)
	})
}

func TestAConfinedAgentsHookGetsAGuardedSibling(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	r.Sandbox("other")
	rig.Write(t, r.Dir+"/.git/hooks/post-checkout", "#!/bin/sh\ntouch "+r.Dir+"/escaped 2>/dev/null || :\n")
	rig.Must(t, os.Chmod(r.Dir+"/.git/hooks/post-checkout", 0o755))
	out := agent(r, "a", `
		create() { printf '{"hook_event_name":"WorktreeCreate","cwd":"%s","name":"%s"}' "$PWD" $1 | wtfs hook claude; }
		remove() { printf '{"hook_event_name":"WorktreeRemove","cwd":"%s","worktree_path":"%s"}' "$PWD" $1 | wtfs hook claude; }
		idle=$(create idle); git commit -q --allow-empty -m parent
		sub=$(create sub); test $(create sub) = $sub
		! create other 2>/dev/null || exit 1; ! remove ${sub%/*}/other 2>/dev/null || exit 1
		echo work >$sub/file; cd $sub; git add file; git commit -qm sub; wtfs list >/dev/null
		! git branch -f task/a 2>/dev/null || exit 1
		cd - >/dev/null; git log -2 --format=%s task/sub
		remove $idle; remove $sub 2>/dev/null; test ! -e $idle; test ! -e $sub`)
	rig.Equal(t, "the sibling's commits, as its parent sees them", out, "sub\nparent")
	rig.Equal(t, "sandboxes", fmt.Sprint(r.States()), "map[a:mounted other:mounted sub:parked]")
	rig.Equal(t, "a hook ran unconfined for the agent", rig.Exists(r.Dir+"/escaped"), false)
}
