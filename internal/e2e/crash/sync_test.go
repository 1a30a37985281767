package crash_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestEachSynchronousWriteSyncsTheJournal(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	for name, flags := range map[string]struct{ open, write int }{
		"O_SYNC":         {open: os.O_WRONLY | unix.O_SYNC},
		"O_DSYNC":        {open: os.O_WRONLY | unix.O_DSYNC},
		"O_DSYNC,O_RDWR": {open: os.O_RDWR | unix.O_DSYNC},
		"RWF_DSYNC":      {open: os.O_WRONLY, write: unix.RWF_DSYNC},
	} {
		f, err := os.OpenFile(top+"/"+name, os.O_CREATE|os.O_EXCL|flags.open, 0o600)
		rig.Must(t, err)
		for range 3 {
			before := rig.Read(t, state(r, "journal.synced"))
			_, err := unix.Pwritev2(int(f.Fd()), [][]byte{[]byte("text")}, -1, flags.write)
			rig.Must(t, err)
			if after := rig.Read(t, state(r, "journal.synced")); after <= before {
				t.Errorf("%s: the mark went from %s to %s", name, before, after)
			}
		}
		rig.Must(t, f.Close())
	}
}
