package lifecycle_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestNothingWakesWhileNothingHappens(t *testing.T) {
	r := gated(t, "true")
	r.Sh(r.Dir, "for i in 1 2 3; do echo x >$(wtfs new s$i)/README; done; wtfs view s1; wtfs list")
	run := r.Start(r.Dir, "wtfs", "run", "s2", "--", "sh", "-c", "git status -s; echo ready; exec sleep 600")
	run.Await(t, "ready")
	d := r.Daemon()
	for _, c := range []struct {
		name      string
		pid, most int
	}{
		{"the server", d.PID, 30}, // Badger's pool of buffers has a timer of two seconds
		{"the supervisor", d.SupervisorPID, 0},
		{"wtfs run", run.Process.Pid, 0},
	} {
		switches := func() int {
			n, err := strconv.Atoi(r.Sh("/", fmt.Sprintf("cat /proc/%d/task/*/status | awk '/ctxt_switches/ {n += $2} END {print n}'", c.pid)))
			rig.Must(t, err)
			return n
		}
		rig.Eventually(t, fmt.Sprintf("three seconds in which the threads of %s run at most %d times", c.name, c.most), func() bool {
			before := switches()
			time.Sleep(3 * time.Second)
			after := switches()
			return before <= after && after <= before+c.most
		})
	}
}

func TestTheEndOfARunDoesNotStartADaemonThatWasStopped(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	run := r.Start(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", "echo work >README; echo ready; exec sleep 600")
	run.Await(t, "ready")
	r.WTFS("daemon", "stop", "--force")
	rig.Must(t, run.Process.Signal(syscall.SIGTERM))
	_ = run.Wait() // it dies of the signal
	rig.Equal(t, "running", r.Daemon().Running, false)
	rig.Equal(t, "the work", rig.Read(t, r.WTFS("path", "a")+"/README"), "work\n")
	rig.Eventually(t, "the end of the hold", func() bool { return r.States()["a"] == api.Mounted })
}
