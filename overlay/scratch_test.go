package overlay

import (
	"errors"
	"flag"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
)

func TestMain(m *testing.M) {
	check(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.steps", "60"), flag.Set("rapid.nofailfile", "true")))
	m.Run()
}

// check and must panic, which works from any goroutine and under rapid.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// oidFiles gives each file its object id for contents.
type oidFiles struct{}

func (oidFiles) ReadAt(e *manifest.Entry, p []byte, off int64) error {
	copy(p, e.OID[off:])
	return nil
}

// scratchStore returns a store and a base with the files c and d at the top, in
// a and b, and in a and b of each of those.
func scratchStore(t *testing.T) (*Store, Base) {
	j := must(journal.Open(t.TempDir()))
	store := must(OpenStore(j, t.TempDir(), func() {}))
	t.Cleanup(func() { check(errors.Join(store.Close(), j.Close())) })

	w := manifest.NewStore(j).NewWriter()
	var dir *manifest.Dir
	for _, key := range []string{"low", "middle", "top"} {
		entries := []manifest.Entry{{Name: "c", OID: "c" + key, Size: 4}, {Name: "d", OID: "d" + key, Size: 4}}
		if dir != nil {
			for _, name := range []string{"a", "b"} {
				entries = append(entries, manifest.Entry{Name: name, Kind: manifest.Directory, OID: string(dir.Key), Size: dir.Count})
			}
		}
		dir = must(w.Put(manifest.Key(key), entries))
	}
	check(w.Flush())
	return store, Base{Root: dir, Files: oidFiles{}}
}

func scratchTree(store *Store, base Base) *Tree {
	id := must(store.NewStackID())
	check(store.Create(id))
	return must(store.Open(id, base))
}
