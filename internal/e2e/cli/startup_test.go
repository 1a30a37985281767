package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// Every command pays for initialising every package. What one allocates stands
// for its cost, and is the same on any machine.
func TestNoPackageDoesMuchAtStartUp(t *testing.T) {
	t.Parallel()
	const limit = 256 << 10
	r := rig.Empty(t)
	trace := r.Try(r.Base, "GODEBUG=inittrace=1", "wtfs", "version").Stderr
	rig.Contains(t, "the trace", trace, "init runtime")
	for line := range strings.Lines(trace) {
		var name string
		var at, clock float64
		var bytes int
		_, err := fmt.Sscanf(line, "init %s @%f ms, %f ms clock, %d bytes", &name, &at, &clock, &bytes)
		if rig.Must(t, err); bytes > limit {
			t.Errorf("%s allocates %d bytes as it is initialised, want %d at most", name, bytes, limit)
		}
	}
}
