package agents_test

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

const listenerRole = "listen-for-signals"

// listen prints each signal that it gets, until SIGWINCH. Of those that are
// pending together that comes last, so it ends all that were sent before it.
func listen() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGWINCH)
	fmt.Println("ready")
	for s := <-signals; s != syscall.SIGWINCH; s = <-signals {
		fmt.Println(s)
	}
}

func TestASignalReachesTheCommandOnceHoweverItIsSent(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	self, err := os.Executable()
	rig.Must(t, err)
	for name, command := range map[string][]string{
		"in our group":   {self, listenerRole},
		"in its own one": {"setsid", self, listenerRole},
	} {
		p := r.Start(r.Dir, append([]string{"wtfs", "run", "a", "--"}, command...)...)
		want := "ready\n"
		p.Await(t, want)
		for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR1} {
			rig.Must(t, syscall.Kill(-p.Process.Pid, s))
			want += s.String() + "\n"
			p.Await(t, s.String())
		}
		// By now wtfs has dealt with the first, which must not hide this.
		rig.Must(t, p.Process.Signal(syscall.SIGTERM))
		want += "terminated\n"
		rig.Eventually(t, "a signal to wtfs alone", func() bool { return strings.Count(p.Output(), "terminated") > 1 })
		rig.Must(t, p.Process.Signal(syscall.SIGWINCH))
		rig.Equal(t, name+": exit status", p.Wait(), 0)
		rig.Equal(t, name, p.Output(), want)
		rig.Equal(t, name+": looking for what is left of the group", syscall.Kill(-p.Process.Pid, 0), error(syscall.ESRCH))
	}
}

func TestAnInterruptToWtfsAloneIsPassedOnInTheForeground(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	cmd := r.Command(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", "touch $HOME/ready; exec sleep 60")
	cmd.SysProcAttr = nil
	terminal, err := pty.Start(cmd)
	rig.Must(t, err)
	defer terminal.Close()
	rig.Eventually(t, "the command", func() bool { return rig.Exists(r.Base + "/home/ready") })
	rig.Must(t, cmd.Process.Signal(syscall.SIGINT))
	rig.Equal(t, "how it ended", fmt.Sprint(cmd.Wait()), "signal: interrupt")
}
