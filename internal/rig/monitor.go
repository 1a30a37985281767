package rig

import (
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
)

// Fataler is the part of a test that property-based ones have too.
type Fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

var monitorToken = regexp.MustCompile(`wtfs-[A-Z2-7]{12}-[0-9]+`)

// Settle returns when the index of the sandbox at top holds a token for which
// the monitor reports nothing. The monitor repeats each change for a while,
// which would cover for one that it misses. After Settle, git looks only at what
// the monitor hears of anew.
func Settle(t Fataler, top string, git func(args ...string) string) {
	t.Helper()
	index := git("rev-parse", "--path-format=absolute", "--git-path", "index")
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		git("status", "--porcelain")
		git("update-index", "--force-write-index")
		data, err := os.ReadFile(index)
		if err != nil {
			t.Fatalf("%v", err)
		}
		token := string(monitorToken.Find(data))
		if reply, _ := os.ReadFile(filepath.Join(top, fs.MonitorFile+token)); string(reply) == token+"\x00" {
			return
		}
		time.Sleep(350 * time.Millisecond)
	}
	t.Fatalf("the monitor of %s never fell silent", top)
}
