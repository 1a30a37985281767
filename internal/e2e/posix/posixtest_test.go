package posix_test

import (
	"os"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestGoFusePosixtest(t *testing.T) {
	all := cases{}
	for name, test := range posixtest.All {
		all[name] = func(t *testing.T, dir string) {
			rig.Must(t, os.Mkdir(dir+"/empty", 0o777))
			// They skip what a filesystem lacks, and a sandbox must lack nothing.
			t.Cleanup(func() { rig.Equal(t, "skipped", t.Skipped(), false) })
			test(t, dir+"/empty")
		}
	}
	// It wants one process's locks to conflict, which POSIX rules out; it fails
	// on ext4, and go-fuse does not run it.
	delete(all, "FcntlFlockLocksFile")
	all.run(t, public, owner)
}
