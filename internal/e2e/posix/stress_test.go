package posix_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

var stressSeconds = flag.Int("stress.seconds", 0, "how long each stressor also runs by itself")

// stressors are those of stress-ng that work on files in a directory that they
// are given. The rest of its filesystem class work on the machine: its mounts,
// /proc, its disks' ioctls.
var stressors = strings.Fields(`access chdir chmod chown copy-file dentry dir dirdeep dirmany dnotify fallocate fcntl filename flock
	fpunch fsize hdd inotify lease link locka lockf lockofd mknod msync open readahead rename seek sendfile symlink sync-file touch utime xattr`)

const stressSizes = `--chdir-dirs 100 --copy-file-bytes 128m --dentries 200 --dir-dirs 200 --dirdeep-inodes 1000 --dirmany-bytes 4k --fallocate-bytes 8m
	--hdd-bytes 8m --msync-bytes 4m --open-max 200 --readahead-bytes 8m --seek-size 8m --sync-file-bytes 8m`

func stress(seconds int, workers string, names ...string) func(*testing.T, string) {
	return func(t *testing.T, dir string) {
		args := strings.Fields(fmt.Sprint(stressSizes, " --verify --stdout --temp-path . --timeout ", seconds))
		for _, name := range names {
			args = append(args, "--"+name, workers)
		}
		report := output(t, dir, "stress-ng", args...)
		rig.Contains(t, "report", report, " successful run completed")
		if strings.Contains(report, "fail:") || strings.Contains(report, "skipp") {
			t.Error(report)
		}
	}
}

func TestStressNG(t *testing.T) {
	names := stressors
	if here == owner && os.Getuid() != 0 {
		// It wants EPERM for root's id, which the user namespace does not have.
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "chown" })
	}
	all := cases{"together": stress(2, "1", names...)}
	if *stressSeconds > 0 {
		for _, name := range names {
			all[name] = stress(*stressSeconds, "2", name)
		}
	}
	all.run(t, public, owner)
}
