package cli_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

const erase = "\r\x1b[K"

// stallable puts a git and a cp on PATH that wait while $HOME/stall exists, if their
// arguments match the pattern in that file.
func stallable(r *rig.Repo) (stall func(pattern string), resume func()) {
	file := r.Base + "/home/stall"
	for _, program := range []string{"git", "cp"} {
		rig.Write(r.T, r.Base+"/bin/"+program, `#!/bin/sh
if read -r pattern 2>/dev/null <`+file+`; then
	case "$*" in $pattern) while [ -e `+file+` ]; do sleep 0.02; done; esac
fi
exec `+r.Sh(r.Base, "command -v "+program)+` "$@"`)
		rig.Must(r.T, os.Chmod(r.Base+"/bin/"+program, 0o755))
	}
	r.Setenv("PATH", r.Base+"/bin:"+r.Sh(r.Base, "echo $PATH"))
	resume = func() { rig.Must(r.T, os.RemoveAll(file)) }
	r.T.Cleanup(resume)
	return func(pattern string) { rig.Write(r.T, file, pattern+"\n") }, resume
}

// onTerminal runs a script with a terminal as its standard error. It calls seen
// once that has shown want, and returns all that it got.
func onTerminal(r *rig.Repo, script, want string, seen func()) string {
	r.T.Helper()
	terminal, tty, err := pty.Open()
	rig.Must(r.T, err)
	defer terminal.Close()
	cmd := r.Command(r.Dir, "sh", "-ec", script)
	cmd.Stderr = tty
	rig.Must(r.T, cmd.Start())
	rig.Must(r.T, tty.Close())
	var screen string
	for buf := make([]byte, 4096); !strings.Contains(screen, want); {
		n, err := terminal.Read(buf)
		if screen += string(buf[:n]); err != nil {
			r.T.Fatalf("%s ended without showing %q: %q", script, want, screen)
		}
	}
	seen()
	rest, _ := io.ReadAll(terminal) // it ends with EIO
	if screen += string(rest); cmd.Wait() != nil {
		r.T.Fatalf("%s failed: %q", script, screen)
	}
	return screen
}

func TestLongWorkShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	const changed = "echo x >$(wtfs new a --temp)/README"
	for _, c := range []struct{ before, command, slow, want string }{
		{"git config wtfs.setup 'git version'", "new a", "version", "running wtfs.setup"},
		{"", "new a", "*cat-file*", "reading the tree of"},
		{"echo x >a.o; echo a.o >.worktreeinclude", "new a", "*ls-files*", "copying what .worktreeinclude names"},
		{changed + "; git -C ../repo.wtfs/a commit -qam x; git config wtfs.gate 'git version'", "merge a", "version", "waiting for the gate"},
		{changed, "list", "* status *", "looking for changes, 0 of 1 sandboxes done"},
		{changed + "; git config wtfs.cleanupPeriodDays 0", "prune", "* status *", `looking at sandbox "a", 1 of 1`},
		{changed, "fsck", "*for-each-ref*", `checking sandbox "a", 1 of 1`},
		{changed, "eject", "*.ejecting-*", `ejecting sandbox "a", 1 of 1`},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			stall, resume := stallable(r)
			r.Sh(r.Dir, c.before)
			stall(c.slow)
			screen := onTerminal(r, "wtfs "+c.command, c.want, resume)
			if left := screen[strings.LastIndex(screen, "\x1b[K")-1:]; !strings.HasPrefix(left, erase) {
				t.Errorf("the meter was not erased: %q", screen)
			}
		})
	}
}

func TestProgressKeepsOutOfOutputAndOfScripts(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Git(r.Dir, "config", "wtfs.setup", "until [ -e $HOME/go ]; do sleep 0.02; done; printf half; sleep 1; echo way")
	screen := onTerminal(r, "wtfs new a", "running wtfs.setup", func() { rig.Write(t, r.Base+"/home/go", "") })
	rig.Contains(t, "a line that is written in two parts", screen, erase+"halfway\r\n")

	rig.Equal(t, "through a pipe", r.Try(r.Dir, "wtfs", "new", "b").Stderr, "halfway\n")
	rig.Equal(t, "on a dumb terminal", onTerminal(r, "TERM=dumb wtfs new c", "", func() {}), "halfway\r\n")
	if screen := onTerminal(r, "wtfs new d --json", "", func() {}); strings.Contains(screen, "\x1b") {
		t.Errorf("with --json: got %q, want JSON alone", screen)
	}
}
