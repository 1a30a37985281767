package agents_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// A terminal is a tmux server of the test's own.
type terminal struct{ *rig.Repo }

// newTerminal runs a script in the main checkout, on 80 by 24.
func newTerminal(r *rig.Repo, script string) terminal {
	if _, err := exec.LookPath("tmux"); err != nil {
		r.T.Skip("NOT TESTED: the dashboard; install tmux")
	}
	term := terminal{r}
	r.Setenv("SHELL", "/bin/sh")
	term.tmux("new-session", "-d", "-x80", "-y24", "-c", r.Dir, script)
	r.T.Cleanup(func() { term.tmux("kill-server") })
	return term
}

func (term terminal) tmux(args ...string) string {
	term.T.Helper()
	return term.Run(term.Base, append([]string{"tmux", "-u", "-f", "/dev/null", "-S", term.Base + "/tmux"}, args...)...)
}

// await returns when the screen has had each of parts.
func (term terminal) await(parts ...string) {
	term.T.Helper()
	var screen string
	defer func() {
		if term.T.Failed() {
			term.T.Logf("the screen:\n%s", screen)
		}
	}()
	for _, part := range parts {
		rig.Eventually(term.T, fmt.Sprintf("%q on the screen", part), func() bool {
			screen = term.tmux("capture-pane", "-p")
			return strings.Contains(screen, part)
		})
	}
}

func TestTopFollowsSandboxesAndShowsTheirTextAsText(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Fails(2, "wtfs list --json", "top")
	term := newTerminal(r, `read -r _; wtfs top; echo "ended with $?"; read -r _`)
	term.tmux("pipe-pane", "cat >"+r.Base+"/raw")
	term.tmux("send-keys", "Enter")
	term.await("there is no sandbox")

	const retitle = "\x1b]2;retitled\a"
	a, b := r.Sandbox("a"), r.Sandbox("b")
	rig.Write(t, a+"/README", "from a "+retitle+"\n")
	rig.Write(t, a+"/name"+retitle, "")
	rig.Write(t, b+"/name"+retitle, "")
	r.Sh(b, "seq 100 >README")
	term.await("2 sandboxes", `+from a \x1b]2;retitled\x07`, `b has changed README, name\x1b]2;retitled\x07 too`, "q quit")
	term.tmux("send-keys", "Tab")
	term.await("Activity", `created  name\x1b]2;retitled\x07`)

	term.tmux("send-keys", "j")
	term.tmux("resize-window", "-x160", "-y40")
	term.await("Diff of task/b", "│ Activity", "+20")
	term.tmux("send-keys", "Space", "Space", "Space")
	term.await("+100")
	r.Try(a, "touch", b+"/trespass")
	term.await("refused  trespass")
	r.WTFS("rm", "--force", "b")
	term.await("1 sandbox,", "Diff of task/a")

	term.tmux("resize-window", "-x3", "-y2")
	term.await("wt…")
	term.tmux("resize-window", "-x80", "-y24")
	term.tmux("send-keys", "q")
	term.await("ended with 0")
	if raw := rig.Read(t, r.Base+"/raw"); !strings.Contains(raw, "retitled") || strings.Contains(raw, "\x1b]2;retitled") {
		t.Errorf("the terminal got %q, want the name with its escape written out", raw)
	}
}

func TestWatchingDoesNotStartADaemonThatWasStopped(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	rig.Write(t, a+"/before", "")
	r.WTFS("daemon", "stop")
	term := newTerminal(r, "wtfs top")
	term.await("1 sandbox,")
	log := r.Start(r.Dir, "wtfs", "log", "--follow", "a")
	log.Await(t, "before")

	r.WTFS("daemon", "stop")
	term.await("the daemon is not running")
	time.Sleep(2 * time.Second) // for each to ask again
	rig.Equal(t, "running", r.Daemon().Running, false)

	rig.Write(t, r.WTFS("path", "a")+"/after", "")
	term.await("1 sandbox,")
	log.Await(t, "after")
	rig.Equal(t, "times that the log has the first change", strings.Count(log.Output(), "before"), 1)
}

func TestARefusedTouchIsLoggedOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Sandbox("b")
	r.Sh(a, "! touch ../b/README ../b/README ../b/new; ! touch --no-create ../b/src/a.c")
	rig.Equal(t, "the log", r.Sh(r.Dir, "wtfs log b | awk '{print $3, $4, $5}'"),
		"refused README (open\nrefused README (open\nrefused new (create\nrefused src/a.c (utimes")
}
