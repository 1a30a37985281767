package crash_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestABuildGoesOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	files := map[string]string{"Makefile": "sum: main.o $(patsubst %.c,%.o,$(wildcard f*.c))\n\t$(CC) -o $@ $^\n"}
	main := "#include <stdio.h>\nint main(void) {\n\tint n = 0;\n"
	for i := 1; i <= 12; i++ {
		files[fmt.Sprintf("f%d.c", i)] = fmt.Sprintf("int f%d(void) { return %[1]d; }\n", i)
		main += fmt.Sprintf("\tint f%d(void); n += f%[1]d();\n", i)
	}
	files["main.c"] = main + "\tprintf(\"sum %d\\n\", n);\n}\n"
	r.Commit(r.Dir, files)
	top := r.Sandbox("a")
	build := r.Start(top, "sh", "-ec", `n=0; until [ -e `+r.Base+`/enough ]; do
		rm -f ./*.o sum; echo "build $((n += 1))"; make -s -j2; [ "$(./sum)" = "sum 78" ]; git status --porcelain; done`)
	build.Await(t, "build 1")
	for range 4 {
		killServer(r)
	}
	rig.Write(t, r.Base+"/enough", "")
	rig.Equal(t, "the build's status, after "+build.Output(), build.Wait(), 0)
	rig.Equal(t, "status", r.Git(top, "status", "--porcelain"), "?? sum")
}

// A user holds on to a sandbox in every way that a process can.
type user struct {
	*testing.T
	dir, named, gone, never *os.File
	shared                  []byte
	uses                    int
}

func newUser(t *testing.T, top string) *user {
	u := &user{T: t}
	open := func(name string, flags int) *os.File {
		f, err := os.OpenFile(top+"/"+name, flags, 0o644)
		rig.Must(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	u.dir, u.named = open("src", os.O_RDONLY), open("named", os.O_RDWR|os.O_CREATE|os.O_APPEND)
	u.gone, u.never = open("src/a.c", os.O_RDWR|os.O_APPEND), open(".", os.O_RDWR|os.O_APPEND|unix.O_TMPFILE)
	mapped := open("mapped", os.O_RDWR|os.O_CREATE)
	rig.Must(t, errors.Join(os.Remove(u.gone.Name()), u.gone.Truncate(0), mapped.Truncate(16<<12)))
	var err error
	u.shared, err = unix.Mmap(int(mapped.Fd()), 0, 16<<12, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	rig.Must(t, err)
	t.Cleanup(func() { _ = unix.Munmap(u.shared) })
	u.use()
	return u
}

// use writes through everything, and reads back from the server.
func (u *user) use() {
	u.Helper()
	u.uses++
	for _, f := range []*os.File{u.named, u.gone, u.never} {
		_, err := f.WriteString("x")
		rig.Must(u, errors.Join(err, f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)))
		got := make([]byte, 100)
		n, _ := f.ReadAt(got, 0)
		rig.Equal(u, f.Name(), string(got[:n]), strings.Repeat("x", u.uses))
	}
	rig.Must(u, unix.Mkdirat(int(u.dir.Fd()), fmt.Sprint(u.uses), 0o755))
	rig.Must(u, unix.Msync(u.shared, unix.MS_SYNC))
	u.shared[u.uses<<12] = 'x' // a page not yet faulted in, and dirty at the next takeover
}

func (u *user) finish(r *rig.Repo) {
	u.Helper()
	u.use()
	rig.Must(u, unix.Msync(u.shared, unix.MS_SYNC))
	rig.Equal(u, "stores through the mapping", strings.Count(rig.Read(u, r.WTFS("view", "a")+"/mapped"), "x"), u.uses)
}

func TestDescriptorsAndMappingsGoOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	u := newUser(t, r.Sandbox("a"))
	for range 3 {
		killServer(r)
		u.use()
	}
	u.finish(r)
}

func TestFilesFromBeforeATakeoverAreFreed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	r.Sh(top, "echo 1 > closed; echo 2 > open")
	f, err := os.Open(top + "/open")
	rig.Must(t, err)
	defer f.Close()
	killServer(r)
	r.Sh(top, "rm closed open")
	rig.Eventually(t, "the closed file to be freed", func() bool { return len(contents(r)) == 1 })
	rig.Must(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	rig.Equal(t, "the open file", rig.Read(t, fmt.Sprint("/proc/self/fd/", f.Fd())), "2\n")
	rig.Must(t, f.Close())
	rig.Eventually(t, "the other to be freed", func() bool { return len(contents(r)) == 0 })
}

// agentScript takes a turn at work for each line that it reads, until "stop".
const agentScript = `exec 3>>log 4<>gone; rm gone; mkdir sub; cd sub; n=0
until [ "$word" = stop ]; do
	n=$((n + 1)); echo $n >&3; echo $n >&4; mkdir d; echo $n > d/f; mv d e; rm -r e; echo "turn $n."
	read -r word
done
[ "$(wc -l < ../log)" = $n ]`

// outlive kills the server several times under a process that runs agentScript.
func outlive(r *rig.Repo, script string, command ...string) {
	t := r.T
	stop := r.Base + "/stop"
	rig.Must(t, unix.Mkfifo(stop, 0o600))
	p := r.Start(r.Dir, append([]string{"sh", "-c", `f=$1; shift; exec "$@" < "$f"`, "sh", stop}, append(command, "sh", "-ec", script)...)...)
	tell, err := os.OpenFile(stop, os.O_RDWR, 0)
	rig.Must(t, err)
	defer tell.Close()
	p.Await(t, "turn 1.")
	for i := range 3 {
		_, err := tell.WriteString(strings.Repeat("go\n", 20))
		rig.Must(t, err)
		p.Await(t, fmt.Sprintf("turn %d.", 20*i+2))
		killServer(r)
	}
	_, err = tell.WriteString("go\nstop\n")
	rig.Must(t, err)
	rig.Equal(t, "its status, after "+p.Output(), p.Wait(), 0)
}

func TestAnAgentGoesOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	r.Sandbox("b")
	outlive(r, agentScript+`
		git add ../log; git commit -q -m log; wtfs checkpoint a
		if wtfs rm b || touch `+r.Dir+`.wtfs/b/x; then exit 1; fi`, "wtfs", "run", "a", "--")
	rig.Equal(t, "its commit", r.Git(r.Dir, "log", "-1", "--format=%s", "task/a"), "log")
	rig.Write(t, top+"/after", "the hold has ended")
}

func TestAContainerGoesOn(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("NOT TESTED: this container is run as root")
	}
	r := rig.New(t)
	top := r.Sandbox("a")
	podman := r.Podman()
	outlive(r, agentScript, strings.Fields(podman.Run+" -i "+r.WTFS("container", "a")+" "+podman.Image)...)
	r.WTFS("container", "a", "--release")
	rig.Equal(t, "its turns", strings.Count(rig.Read(t, top+"/log"), "\n"), 62)
}

func lastChange(r *rig.Repo) int64 { return rig.JSON[api.Sandbox](r, "path", "a").Active.UnixNano() }

// stall starts a change, and returns when the server has made it and cannot
// answer, because the supervisor, who writes the invalidations, has been stopped.
func stall(r *rig.Repo, d api.Daemon, change func() error) (wait func() error) {
	before := lastChange(r)
	freeze(r.T, d.SupervisorPID)
	wait = background(r.T, change)
	rig.Eventually(r.T, "the change", func() bool { return lastChange(r) != before })
	return wait
}

// Each request is carried out, and then resent. The server dies while it
// invalidates the first of two views, so the second hears only from its successor.
func TestResentRequestsApplyOnceAndInvalidate(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	first := r.WTFS("view", "a")
	flags := r.WTFS("container", "a", "--read-only")
	second, _, _ := strings.Cut(flags, ":/workspace")
	second = second[strings.LastIndexByte(second, ' ')+1:]
	const show = `find README src -type d -print -o -printf '%p %n %s\n' | sort; find README src -type f | sort | xargs cat`
	plain := r.Base + "/plain"
	r.Git(r.Dir, "worktree", "add", "-q", plain)
	for _, change := range []func(top string) error{
		func(top string) error {
			return withFile(top+"/README", os.O_WRONLY|os.O_APPEND, func(f *os.File) error { _, err := f.WriteString("more\n"); return err })
		},
		func(top string) error {
			return withFile(top+"/src/new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, func(*os.File) error { return nil })
		},
		func(top string) error { return unix.Mkdir(top+"/src/dir", 0o755) },
		func(top string) error { return unix.Link(top+"/README", top+"/src/link") },
		func(top string) error { return unix.Rename(top+"/src/a.c", top+"/src/lib/c.c") },
		func(top string) error {
			return unix.Renameat2(unix.AT_FDCWD, top+"/src/new", unix.AT_FDCWD, top+"/src/b.c", unix.RENAME_EXCHANGE)
		},
		func(top string) error { return unix.Unlink(top + "/src/link") },
		func(top string) error { return unix.Rmdir(top + "/src/dir") },
	} {
		rig.Must(t, change(plain))
		r.Sh(first, show)
		r.Sh(second, show)
		d := r.Daemon()
		wait := stall(r, d, func() error { return change(top) })
		signal(t, d.PID, syscall.SIGKILL)
		signal(t, d.SupervisorPID, syscall.SIGCONT)
		rig.Must(t, wait())
		for _, dir := range []string{top, first, second} {
			rig.Equal(t, dir, r.Sh(dir, show), r.Sh(plain, show))
		}
	}
}

// wedge leaves the supervisor in an invalidation that waits for a lookup, which
// the stopped server does not answer.
func wedge(r *rig.Repo) (d api.Daemon, write, read func() error) {
	t, top, view := r.T, r.Sandbox("a"), r.WTFS("view", "a")
	d = r.Daemon()
	r.Run(view, "ls", "src")
	write = stall(r, d, func() error { return os.Remove(top + "/src/a.c") })
	freeze(t, d.PID)
	reader := r.Start(r.Base, "sh", "-c", "stat "+view+"/src/absent 2>&1 | grep 'No such file' & wait $!")
	rig.Eventually(t, "the lookup", func() bool {
		return strings.Contains(r.Try(r.Base, "sh", "-c", fmt.Sprintf("for p in $(cat /proc/%d/task/*/children); do cat /proc/$p/wchan; done", reader.Process.Pid)).Stdout, "request")
	})
	signal(t, d.SupervisorPID, syscall.SIGCONT)
	rig.Eventually(t, "the invalidation to block", func() bool { return strings.Contains(threadStates(d.SupervisorPID), "D") })
	return d, write, func() error {
		if background(t, func() error { reader.Wait(); return nil })() == nil && reader.Wait() != 0 {
			return errors.New("the lookup failed")
		}
		return nil
	}
}

func TestAKillDuringABlockedInvalidation(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	d, write, read := wedge(r)
	signal(t, d.PID, syscall.SIGKILL)
	rig.Must(t, errors.Join(write(), read()))
	rig.Equal(t, "the view", r.Run(r.WTFS("view", "a"), "ls", "src"), "b.c\nlib")
}

func TestKillingEverythingDuringABlockedInvalidation(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 && !strings.Contains(rig.Read(t, "/proc/mounts"), "fusectl") {
		t.Skip("NOT TESTED: an ordinary user can abort a connection only where fusectl is mounted")
	}
	r := rig.New(t)
	d, write, read := wedge(r)
	signal(t, d.SupervisorPID, syscall.SIGKILL)
	signal(t, d.PID, syscall.SIGKILL)
	rig.Equal(t, "the files", r.Run(r.WTFS("path", "a"), "ls", "src"), "b.c\nlib")
	if write() == nil || read() == nil {
		t.Error("a call on a dead mount succeeded")
	}
}

func TestACrashLoopEndsInErrors(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	d, write, read := wedge(r)
	rig.Write(t, state(r, "format"), "2\n")
	signal(t, d.PID, syscall.SIGKILL)
	if write() == nil || read() == nil {
		t.Error("a call succeeded with no server")
	}
	rig.Eventually(t, "the supervisor to end", func() bool { return !rig.Alive(d.SupervisorPID) })
	log := rig.Read(t, state(r, api.LogFile))
	rig.Contains(t, "the log", log, "failed 10 times in a row")
	rig.Contains(t, "the log", log, "install a newer wtfs")

	rig.Write(t, state(r, "format"), "1\n")
	rig.Equal(t, "the files", r.Run(r.WTFS("path", "a"), "ls", "src"), "b.c\nlib")
}

func TestServersThatCrashAfterTakingOverAreGivenUpOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top, d := r.Sandbox("a"), r.Daemon()
	for i := 0; background(t, func() error { return os.Mkdir(fmt.Sprint(top, "/", i), 0o755) })() == nil; i++ {
		if i > 0 { // asking wtfs would start a server that is not the supervisor's
			_, err := fmt.Sscan(r.Sh(r.Base, fmt.Sprintf("cat /proc/%d/task/*/children", d.SupervisorPID)), &d.PID)
			rig.Must(t, err)
		}
		if i == 100 {
			t.Fatal("the supervisor goes on for ever")
		}
		signal(t, d.PID, syscall.SIGHUP)
		rig.Eventually(t, "the server to die", func() bool { return !rig.Alive(d.PID) })
	}
	rig.Contains(t, "the log", rig.Read(t, state(r, api.LogFile)), "failed 10 times in a row")
}

func TestAnUpgradeThatCannotStartIsUndone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	u := newUser(t, r.Sandbox("a"))
	r.Sh(r.Dir, "cp "+rig.Binary+" ../gone; exec 3< ../gone; rm ../gone; /proc/self/fd/3 daemon restart")
	u.finish(r)
	rig.Contains(t, "the log", rig.Read(t, state(r, api.LogFile)), "start a server")
}

func TestADeadSupervisorIsReplaced(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top, view := r.Sandbox("a"), r.WTFS("view", "a")
	u, d := newUser(t, top), r.Daemon()
	r.Run(view, "cat", "README")
	wait := stall(r, d, func() error { return os.Truncate(top+"/README", 4) })
	signal(t, d.SupervisorPID, syscall.SIGKILL)
	rig.Must(t, wait())
	rig.Equal(t, "the view", rig.Read(t, view+"/README"), "read")
	if now := r.Daemon(); now.PID != d.PID || now.SupervisorPID == d.SupervisorPID {
		t.Errorf("the daemon was %+v, and is %+v", d, now)
	}
	killServer(r)
	u.finish(r)
}

func TestRestartSwapsInANewExecutable(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	u, upgrade := newUser(t, r.Sandbox("a")), r.Base+"/wtfs"
	r.Run(r.Base, "cp", rig.Binary, upgrade)
	r.Run(r.Dir, upgrade, "daemon", "restart")
	u.use()
	rig.Eventually(t, "both processes to be new", func() bool {
		d := r.Daemon()
		server, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", d.PID))
		supervisor, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", d.SupervisorPID))
		return server == upgrade && supervisor == upgrade
	})
	rig.Must(t, os.Remove(upgrade)) // as the next upgrade will
	killServer(r)
	u.finish(r)
}

func TestAKernelThatCannotResend(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Setenv("WTFS_NO_RESEND", "1")
	top := r.Sandbox("a")
	dir, err := os.Open(top)
	rig.Must(t, err)
	defer dir.Close()
	mkdir := func(name string) error { return unix.Mkdirat(int(dir.Fd()), name, 0o755) }
	r.WTFS("daemon", "restart")
	rig.Must(t, mkdir("after a restart"))

	r.Run(r.WTFS("view", "a"), "ls")
	d := r.Daemon()
	wait := stall(r, d, func() error { return mkdir("unanswered") })
	signal(t, d.PID, syscall.SIGKILL)
	signal(t, d.SupervisorPID, syscall.SIGCONT)
	if wait() == nil || background(t, func() error { return mkdir("after a kill") })() == nil {
		t.Error("a call on the old mount succeeded")
	}
	awaitSuccessor(r, d.PID)
	rig.Equal(t, "the files", r.Run(top, "ls"), "README\nafter a restart\nsrc\nunanswered")
	rig.Contains(t, "the log", rig.Read(t, state(r, api.LogFile)), "this kernel cannot resend")
}

func TestTheNextCommandBringsEverythingBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a, b := r.Sandbox("a"), r.Sandbox("b")
	r.Sandbox("parked")
	r.WTFS("unmount", "parked")
	view := r.WTFS("view", "a")
	r.Sh(a, "echo new > new; git add new; rm README")
	agent := r.Start(r.Dir, "wtfs", "run", "b", "--", "sh", "-c", "echo held > held; git add held; git commit -q -m held; echo ready; sleep 100")
	agent.Await(t, "ready")
	for _, command := range []string{"list", "path a", "daemon status"} {
		inside := r.Start(a+"/src", "sh", "-ec", "echo ready; until [ -e "+r.Base+"/dead ]; do sleep 0.01; done; wtfs "+command+"; cd "+a+"; cat new")
		inside.Await(t, "ready")
		r.KillDaemon()
		rig.Write(t, r.Base+"/dead", "")
		rig.Equal(t, "a command in a dead mount, after "+inside.Output(), inside.Wait(), 0)
		rig.Must(t, os.Remove(r.Base+"/dead"))
	}
	rig.Equal(t, "states", fmt.Sprint(r.States()), "map[a:mounted b:mounted parked:parked]")
	rig.Equal(t, "mounts", len(r.Mounts()), 3)
	rig.Equal(t, "status", r.Git(a, "status", "--porcelain"), " D README\nA  new")
	rig.Equal(t, "the view", rig.Read(t, view+"/new"), "new\n")
	rig.Equal(t, "the agent's commit", r.Git(b, "log", "-1", "--format=%s"), "held")
}
