package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *Journal {
	t.Helper()
	j, err := Open(dir)
	must(t, err)
	return j
}

// commit commits the nodes first to last, one at a time.
func commit(t testing.TB, j *Journal, first, last NodeID) {
	t.Helper()
	for id := first; id <= last; id++ {
		var b Batch
		b.PutNode(1, &Node{ID: id, Target: strings.Repeat("x", 100)})
		must(t, j.Commit(&b))
	}
}

// transact is commit, with a Badger transaction for each.
func transact(t testing.TB, j *Journal, first, last NodeID) {
	t.Helper()
	for id := first; id <= last; id++ {
		commit(t, j, id, id)
		j.mu.Lock()
		err := j.drainIntake()
		j.mu.Unlock()
		must(t, err)
	}
}

// count returns how many nodes a journal has, which must be the first so many.
func count(t testing.TB, dir string) (n NodeID) {
	t.Helper()
	j := open(t, dir)
	must(t, j.EachNode(1, func(node Node) error {
		if n++; node.ID != n {
			return fmt.Errorf("node %d is there, and node %d is not", node.ID, n)
		}
		return nil
	}))
	must(t, j.Close())
	return n
}

// killed returns a copy of an open journal's files, as a kill would leave them.
func killed(t testing.TB, j *Journal) string {
	t.Helper()
	// Unlike a kill, a copy needs the files to keep still.
	j.mu.Lock()
	defer j.mu.Unlock()
	j.park()
	to := filepath.Join(t.TempDir(), "journal")
	must(t, os.CopyFS(to, os.DirFS(j.dir.Name())))
	mark, err := os.ReadFile(markFile(j.dir.Name()))
	must(t, errors.Join(err, os.WriteFile(markFile(to), mark, 0o600)))
	return to
}

// sample has nodes 1 to 100 in a table, and 101 to 200 in a log, synced as far as synced.
func sample(t *testing.T, synced NodeID) string {
	dir := filepath.Join(t.TempDir(), "journal")
	j := open(t, dir)
	transact(t, j, 1, 100)
	must(t, j.Close())
	j = open(t, dir)
	defer func() { must(t, j.Close()) }()
	j.syncDue.Store(true)
	transact(t, j, 101, synced)
	must(t, j.Sync())
	transact(t, j, synced+1, 200)
	return killed(t, j)
}

func only(t testing.TB, dir, extension string) string {
	t.Helper()
	names, err := files(dir, extension)
	if err != nil || len(names) != 1 {
		t.Fatalf("%s files: got %q and %v, want one", extension, names, err)
	}
	return names[0]
}

func scribble(name string, offset int64) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte("scribble"), offset)
	return errors.Join(err, f.Close())
}

func TestDamageIsRefusedUntilSalvaged(t *testing.T) {
	for name, c := range map[string]struct {
		harm        func(dir, log, table string) error
		least, most NodeID
	}{
		"scribbled log":    {func(_, log, _ string) error { return scribble(log, 5000) }, 101, 199},
		"truncated log":    {func(_, log, _ string) error { return os.Truncate(log, 5000) }, 101, 199},
		"no log":           {func(_, log, _ string) error { return os.Remove(log) }, 100, 100},
		"no table":         {func(_, _, table string) error { return os.Remove(table) }, 0, 0},
		"scribbled table":  {func(_, _, table string) error { return scribble(table, 6000) }, 0, 0},
		"truncated table":  {func(_, _, table string) error { return os.Truncate(table, 6000) }, 0, 0},
		"no manifest":      {func(dir, _, _ string) error { return os.Remove(dir + "/MANIFEST") }, 0, 0},
		"emptied manifest": {func(dir, _, _ string) error { return os.Truncate(dir+"/MANIFEST", 16) }, 0, 0},
		"no directory":     {func(dir, _, _ string) error { return os.RemoveAll(dir) }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := sample(t, 200)
			must(t, c.harm(dir, only(t, dir, ".mem"), only(t, dir, ".sst")))
			before, _ := files(dir, ".mem", ".sst")
			if _, err := Verify(dir); !errors.Is(err, ErrDamaged) {
				t.Fatalf("Verify: got %v, want ErrDamaged", err)
			}
			if name != "scribbled table" {
				if _, err := Open(dir); !errors.Is(err, ErrDamaged) {
					t.Fatalf("Open: got %v, want ErrDamaged", err)
				}
			}
			keep := filepath.Join(t.TempDir(), "kept")
			j, err := Salvage(dir, keep)
			must(t, errors.Join(err, j.Close()))
			if _, err := Open(dir); !errors.Is(err, ErrDamaged) {
				t.Fatalf("Open after half a salvage: got %v, want ErrDamaged", err)
			}
			j, err = Salvage(dir, keep+"2")
			must(t, errors.Join(err, j.Salvaged(), j.Close()))
			if kept, _ := files(keep, ".mem", ".sst"); len(kept) != len(before) {
				t.Errorf("kept %q of %q", kept, before)
			}
			if n := count(t, dir); n < c.least || n > c.most {
				t.Errorf("got %d nodes, want %d to %d", n, c.least, c.most)
			}
		})
	}
}

func TestLosingAnUnsyncedTailIsNoDamage(t *testing.T) {
	dir := sample(t, 110)
	must(t, scribble(only(t, dir, ".mem"), 9000))
	_, err := Verify(dir)
	must(t, err)
	if n := count(t, dir); n < 110 || n >= 200 {
		t.Errorf("got %d nodes, want from 110 to 199", n)
	}
}

func TestALogThatFollowsAGapIsDropped(t *testing.T) {
	dir := sample(t, 110)
	older := only(t, dir, ".mem")
	data, err := os.ReadFile(older)
	must(t, err)
	if n := count(t, dir); n != 200 {
		t.Fatalf("got %d nodes, want 200", n)
	}
	j := open(t, dir)
	transact(t, j, 201, 300)
	newer := only(t, killed(t, j), ".mem")
	must(t, j.Close())

	dir = sample(t, 110)
	must(t, os.WriteFile(only(t, dir, ".mem"), data[:9000], 0o600))
	must(t, os.Rename(newer, dir+"/00099.mem"))
	if n := count(t, dir); n < 110 || n >= 200 {
		t.Errorf("got %d nodes, want from 110 to 199", n)
	}
}

func TestDeletingEverythingIsNoDamage(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "journal")
	for range 2 {
		j := open(t, dir)
		commit(t, j, 1, 10)
		must(t, errors.Join(j.DeleteLayer(1), j.Close()))
	}
	j := open(t, dir)
	for len(j.db.Tables()) > 1 { // until compaction has dropped the tombstones
		time.Sleep(10 * time.Millisecond)
	}
	must(t, j.Close())
	_, err := Verify(dir)
	must(t, err)
}

func TestIDsAreNotReusedAfterAKill(t *testing.T) {
	j := open(t, filepath.Join(t.TempDir(), "journal"))
	before, err := j.NewID()
	must(t, err)
	next := open(t, killed(t, j))
	after, err := next.NewID()
	must(t, errors.Join(err, j.Close(), next.Close()))
	if after <= before {
		t.Errorf("got id %d after %d", after, before)
	}
}

func TestAnOversizedRecordIsRefused(t *testing.T) {
	j := open(t, filepath.Join(t.TempDir(), "journal"))
	var b Batch
	b.PutNode(1, &Node{ID: 1, Target: strings.Repeat("x", maxValue)})
	if err := j.Commit(&b); err == nil {
		t.Error("it was committed, to a value log that is never kept")
	}
	must(t, j.Close())
}

var fullNode = Node{
	ID: 7, Mode: 0o100644, UID: 1, GID: 2, Rdev: 3, Nlink: 2, Size: 1 << 40, Data: DataOwn, Target: "\xff\x00",
	Atime: time.Unix(-5, 1), Mtime: time.Unix(1<<33, 999999999), Ctime: time.Unix(0, 0),
	Links: []Link{{1, "a"}, {9, "b\n"}}, Xattrs: []Xattr{{"user.a", ""}}, Receipt: Receipt{1 << 63, [2]NodeID{4, 5}},
}

func TestNodeRecord(t *testing.T) {
	record := fullNode.encode()
	if got, err := decodeNode(7, record); err != nil || !reflect.DeepEqual(got, fullNode) {
		t.Errorf("got %+v and %v, want %+v", got, err, fullNode)
	}
	for n := range record {
		if _, err := decodeNode(7, record[:n]); err == nil {
			t.Errorf("its first %d bytes passed for a record", n)
		}
	}
}

func FuzzDecodeNode(f *testing.F) {
	f.Add(fullNode.encode())
	f.Fuzz(func(t *testing.T, record []byte) {
		if n, err := decodeNode(7, record); err == nil {
			if again, err := decodeNode(7, n.encode()); err != nil || !reflect.DeepEqual(again, n) {
				t.Errorf("got %+v and %v, want %+v", again, err, n)
			}
		}
	})
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add(Entry{Node: 1 << 40, Position: 3}.encode())
	f.Fuzz(func(t *testing.T, record []byte) {
		if e, err := decodeEntry(Link{1, "a"}, record); err == nil {
			if again, err := decodeEntry(e.Link, e.encode()); err != nil || again != e {
				t.Errorf("got %+v and %v, want %+v", again, err, e)
			}
		}
	})
}

func FuzzParseLog(f *testing.F) {
	j := open(f, filepath.Join(f.TempDir(), "journal"))
	transact(f, j, 1, 3)
	log, err := os.ReadFile(only(f, j.dir.Name(), ".mem"))
	must(f, errors.Join(err, j.Close()))
	log = log[:1024]
	if r := parseLog(log); r.first != 1 || r.last != 3 {
		f.Fatalf("got %+v, want commits 1 to 3; has Badger's format changed?", r)
	}
	f.Add(log)
	f.Fuzz(func(t *testing.T, data []byte) {
		if r := parseLog(data); parseLog(data[:r.end]) != r {
			t.Errorf("a log with %+v has %+v when it is cut there", r, parseLog(data[:r.end]))
		}
	})
}
