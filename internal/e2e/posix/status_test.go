package posix_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// An edit is a change that 'git status' must see.
type edit struct {
	prepare string // git has seen what this does, and the monitor has forgotten it
	script  string
	change  func(t *testing.T, dir string)
	want    string // sorted by git, with "|" between the lines

	// broad marks an edit that makes git look at other edits' files too.
	broad bool
}

var edits = map[string]edit{
	"SameSize":         {script: "echo FROM the base >file", want: " M file"},
	"SameSizeAndMtime": {script: "t=$(stat -c %y file); echo FROM the base >file; touch -d \"$t\" file", want: " M file"},
	"SecondEdit":       {prepare: "echo one >file; git add file", script: "echo two >file", want: "MM file"},
	"EditAtOnce":       {script: "echo one >file; git add file; git status; echo two >file", want: "MM file"},
	"Truncate":         {script: ": >file; truncate -s 99 other", want: " M file| M other"},
	"PunchHole":        {script: "fallocate -p -l 2 file", want: " M file"},
	"Chmod":            {script: "chmod +x file", want: " M file"},
	"Swap":             {script: "mv file x; mv other file; mv x other", want: " M file| M other"},
	"Exchange":         {change: exchange("file", "other"), want: " M file| M other"},
	"ExchangeDirs":     {change: exchange("dir", "dir2"), want: " M dir/a| D dir/sub/b| M dir2/a|?? dir2/sub/"},
	"Retarget":         {script: "ln -sf dir2 link", want: " M link"},
	"FileToDirectory":  {script: "rm file; mkdir file; touch file/x; rm other; ln -s x other", want: " D file| T other"},
	"HardLink":         {prepare: "ln file twin.o", script: "echo FROM the base >twin.o", want: " M file"},
	"MovedHardLink":    {prepare: "ln file twin.o; mv file dir/f; mv dir dir3; git add -A .", script: "echo x >twin.o", want: "D  dir/a|D  dir/sub/b|A  dir3/a|AM dir3/f|A  dir3/sub/b|D  file"},
	"RemovedHardLink":  {prepare: "ln file twin.o", script: "exec 3>>twin.o; rm twin.o; echo x >&3", want: " M file"},
	"ClosedMapping":    {change: func(t *testing.T, dir string) { storeMapped(t, dir+"/file", "FROM") }, want: " M file"},
	"RenameDirectory":  {script: "mv dir dir3", want: " D dir/a| D dir/sub/b|?? dir3/"},
	"RenameBack":       {prepare: "mv dir build; touch build/sub/new", script: "mv build dir", want: "?? dir/sub/new"},
	"ReplaceDirectory": {prepare: "cp -r dir build; touch build/sub/new; echo B >build/sub/b", script: "mv dir old.o; mv build dir", want: " M dir/sub/b|?? dir/sub/new"},
	"NewFile":          {script: "touch dir/sub/new", want: "?? dir/sub/new"},
	"FillEmptyDir":     {prepare: "mkdir -p new/deep", script: "touch new/deep/file", want: "?? new/"},
	"EmptyUntracked":   {prepare: "mkdir -p new/deep; touch new/deep/file", script: "rm new/deep/file"},
	"Unignore":         {prepare: "echo '*' >dir/.gitignore; touch dir/sub/new", script: "echo .gitignore >dir/.gitignore", want: "?? dir/sub/new"},
	"NestedRepository": {prepare: "mkdir new", script: "git init -q new", want: "?? new/"},
	"NameLikeGit":      {script: "touch dir/.GIT", want: "?? dir/.GIT", broad: true},
	"NameLikeGitDOS":   {prepare: "mkdir dir/git~1", script: "touch dir/git~1/new", want: "?? dir/git~1/", broad: true},
	"ResetMixed":       {prepare: "echo FROM the base >file; touch new; git add .", script: "git reset -q --mixed", want: " M file|?? new", broad: true},
	"ResetMixedBack":   {script: "echo FROM the base >file; git commit -qm x file; sleep 1.1; git status; git reset -q --mixed HEAD^", want: " M file", broad: true},
}

func exchange(a, b string) func(*testing.T, string) {
	return func(t *testing.T, dir string) { rig.Must(t, rename2(dir+"/"+a, dir+"/"+b, unix.RENAME_EXCHANGE)) }
}

func settleHere(t *testing.T) {
	git := func(args ...string) string { return output(t, ".", "git", args...) }
	if here == disk {
		// Without this git itself misses an edit that keeps the mtime.
		sh(t, ".", "sleep 1; git status")
	} else {
		rig.Settle(t, ".", git)
	}
}

func (e edit) check(t *testing.T, dir string) {
	if e.change != nil {
		e.change(t, dir)
	} else {
		sh(t, dir, e.script)
	}
	// A pathspec would turn the untracked cache off.
	var got []string
	for line := range strings.Lines(sh(t, ".", "git status --porcelain --no-renames")) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line[3:]), filepath.Base(dir)+"/"); ok {
			got = append(got, line[:3]+path)
		}
	}
	rig.Equal(t, "status", strings.Join(got, "|"), e.want)
}

func TestStatusSeesEachEdit(t *testing.T) {
	narrow, broad, all := cases{}, cases{}, cases{}
	for name, e := range edits {
		if all[name] = e.check; !e.broad {
			narrow[name] = e.check
			continue
		}
		broad[name] = func(t *testing.T, dir string) {
			settleHere(t)
			e.check(t, dir)
		}
	}
	if here == "" {
		t.Parallel()
		rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
			t.Parallel()
			all.commit(r)
			rerun(t, r, disk, public, owner)
		})
		return
	}
	for name, e := range edits {
		if e.prepare != "" {
			sh(t, name, e.prepare)
		}
	}
	settleHere(t)
	narrow.runHere(t)
	broad.runHere(t)
}

// Whatever makes the monitor forget must make git scan.
func TestStatusSeesEditsThatTheMonitorForgot(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		r.Init()
		top := r.Sandbox("s")
		git := func(args ...string) string { return r.Git(top, args...) }
		for name, forget := range map[string]func(){
			"restart": func() { r.WTFS("daemon", "restart") },
			"stop":    func() { r.WTFS("daemon", "stop"); r.WTFS("mount", "s") },
			"kill":    func() { r.KillDaemon(); r.WTFS("mount", "s") },
			"remount": func() { remount(r) },
		} {
			rig.Settle(t, top, git)
			r.Sh(top, "echo READ me >README; touch src/lib/new")
			forget()
			rig.Equal(t, "status after a "+name, git("status", "--porcelain"), " M README\n?? src/lib/new")
			r.Sh(top, "git checkout -q .; rm src/lib/new")
			rig.Equal(t, "status after undoing that", git("status", "--porcelain"), "")
		}
	})
}

func remount(r *rig.Repo) {
	r.T.Helper()
	r.WTFS("unmount", "s")
	r.WTFS("mount", "s")
}

// The index that a sandbox starts with must spare git all work, and the
// monitor all but that for what changed.
func TestFirstGitCommandsLookOnlyAtChanges(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		top := r.Sandbox("status")
		rig.Write(t, top+"/src/a.c", "int A;\n")
		trace := r.Try(top, "env", "GIT_TRACE2_PERF=1", "git", "status", "--porcelain")
		rig.Equal(t, "status", trace.Stdout, " M src/a.c\n")
		for counter, want := range map[string]int{"refresh/sum_lstat": 1, "opendir": 2} {
			rig.Equal(t, counter, regexp.MustCompile(counter+`:\d+`).FindString(trace.Stderr), fmt.Sprint(counter, ":", want))
		}

		top = r.Sandbox("add")
		rig.Write(t, top+"/src/a.c", "int A;\n")
		opened := watchOpens(t, top, top+"/src", top+"/src/lib")
		r.Git(top, "add", "-A")
		for name, want := range map[string]bool{"a.c": true, "b.c": false, "c.c": false, "README": false} {
			rig.Equal(t, "git add opened "+name, strings.Contains(opened(), name+"\x00"), want)
		}
	})
}

// watchOpens returns a function that gives the raw inotify events so far.
func watchOpens(t *testing.T, dirs ...string) func() string {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.NewFile(uintptr(fd), "inotify").Close() })
	for _, dir := range dirs {
		_, err := unix.InotifyAddWatch(fd, dir, unix.IN_OPEN)
		rig.Must(t, err)
	}
	events, buf := "", make([]byte, 1<<16)
	return func() string {
		n, _ := unix.Read(fd, buf) // -1 if there is nothing new
		events += string(buf[:max(n, 0)])
		return events
	}
}

// Until a write is answered the kernel shows the old attributes, so a git that
// looks meanwhile takes the file for unchanged. Stopping the supervisor holds up
// the write's invalidation of a view, for longer than reports are repeated.
func TestStatusSeesAWriteThatWasSlowToReturn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("s")
	git := func(args ...string) string { return r.Git(top, args...) }
	r.Sh(top, "ls; cat README "+r.WTFS("view", "s")+"/README; stat README") // so that git asks the daemon nothing
	supervisor := r.Daemon().SupervisorPID
	rig.Must(t, unix.Kill(supervisor, unix.SIGSTOP))
	resume := func() { _ = unix.Kill(supervisor, unix.SIGCONT) }
	defer resume()
	defer time.AfterFunc(20*time.Second, resume).Stop()

	writer := r.Start(top, "sh", "-c", "printf READ 1<>README")
	rig.Eventually(t, "the write to be journalled", func() bool { return strings.Contains(r.WTFS("log", "s"), "README") })
	rig.Settle(t, top, git)
	resume()
	rig.Equal(t, "the writer's exit status", writer.Wait(), 0)
	rig.Equal(t, "status", git("status", "--porcelain"), " M README")
}
