package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// compactorsStart is the longest that Badger's take to begin.
const compactorsStart = 1200 * time.Millisecond

func newTables(j *Journal) int { return j.db.Levels()[0].NumTables }

// withTwoTables leaves in dir a closed journal that is due for compaction.
func withTwoTables(t *testing.T, dir string) {
	for first := NodeID(1); first < 200; first += 100 {
		j := open(t, dir)
		commit(t, j, first, first+99)
		must(t, j.Close())
	}
}

func TestParkedCompactorsWaitForATransaction(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "journal")
	withTwoTables(t, dir)
	j := open(t, dir)
	j.mu.Lock()
	j.park()
	j.mu.Unlock()
	time.Sleep(compactorsStart)
	if _, found, err := j.Node(1, 1); !found || err != nil || newTables(j) != 2 {
		t.Fatalf("got %v, %v and %d tables; want the node, and no compaction", found, err, newTables(j))
	}
	transact(t, j, 201, 201)
	for deadline := time.Now().Add(10 * time.Second); newTables(j) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the compactors did not start again")
		}
	}
	must(t, j.Close())
	if err := j.Close(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a second Close: got %v, want ErrClosed", err)
	}
}

func TestRunningOutOfInodesLosesNothing(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	if err := syscall.Mount("tmpfs", top, "tmpfs", 0, "size=200m,nr_inodes=300"); err != nil {
		t.Skip("needs root, to mount a small disk:", err)
	}
	defer func() { must(t, syscall.Unmount(top, syscall.MNT_DETACH)) }()
	withTwoTables(t, top+"/journal")
	j := open(t, top+"/journal")
	must(t, os.Mkdir(top+"/filler", 0o700))
	for i, err := 0, error(nil); err == nil; i++ {
		err = os.WriteFile(fmt.Sprint(top, "/filler/", i), nil, 0o600)
	}
	if err := j.Room(1); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Room: got %v, want ENOSPC", err)
	}
	var b Batch
	b.DeleteNode(1, 200)
	must(t, errors.Join(j.Commit(&b), j.Sync()))
	time.Sleep(compactorsStart)
	must(t, errors.Join(os.RemoveAll(top+"/filler"), j.Close()))
	if n := count(t, top+"/journal"); n != 199 {
		t.Errorf("got %d nodes, want 199", n)
	}
}
