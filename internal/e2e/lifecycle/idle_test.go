package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestNothingWakesWhileNothingHappens(t *testing.T) {
	r := gated(t, "true")
	r.Sh(r.Dir, "for i in 1 2 3; do echo x >$(wtfs new s$i)/README; done; wtfs view s1; wtfs list")
	run := r.Start(r.Dir, "wtfs", "run", "s2", "--", "sh", "-c", "git status -s; echo ready; exec sleep 600")
	run.Await(t, "ready")
	d := r.Daemon()
	for name, pid := range map[string]int{"the server": d.PID, "the supervisor": d.SupervisorPID, "wtfs run": run.Process.Pid} {
		switches := func() string { return r.Sh("/", fmt.Sprintf("cat /proc/%d/task/*/status | grep ctxt_switches", pid)) }
		rig.Eventually(t, "three seconds in which no thread of "+name+" runs", func() bool {
			before := switches()
			time.Sleep(3 * time.Second)
			return switches() == before
		})
	}
}
