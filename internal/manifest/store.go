package manifest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/wtfs-dev/wtfs/journal"
)

// ErrUnknown means that no Dir is stored under a key.
var ErrUnknown = errors.New("no such manifest")

// A Store keeps Dirs in the journal, and one copy in memory of those in use.
type Store struct {
	journal *journal.Journal

	mu     sync.Mutex
	loaded map[Key]weak.Pointer[Dir]
}

// NewStore returns the store in j.
func NewStore(j *journal.Journal) *Store {
	return &Store{journal: j, loaded: map[Key]weak.Pointer[Dir]{}}
}

// Load returns the Dir stored under key.
func (s *Store) Load(key Key) (*Dir, error) {
	s.mu.Lock()
	d := s.loaded[key].Value()
	s.mu.Unlock()
	if d != nil {
		return d, nil
	}
	data, found, err := s.journal.Blob(string(key))
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("%w: %x", ErrUnknown, key)
	}
	entries, err := decode(string(data))
	if err != nil {
		return nil, fmt.Errorf("%w: %x", err, key)
	}
	return s.remember(newDir(s, key, entries)), nil
}

// remember returns the one copy of d that everybody shares.
func (s *Store) remember(d *Dir) *Dir {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.loaded[d.Key].Value(); known != nil {
		return known
	}
	s.loaded[d.Key] = weak.Make(d)
	runtime.AddCleanup(d, s.forget, d.Key)
	return d
}

func (s *Store) forget(key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loaded[key].Value() == nil {
		delete(s.loaded, key)
	}
}

// Retain deletes every Dir that is not in one of the given manifests. No Writer
// may be at work.
func (s *Store) Retain(roots []Key) error {
	live := map[Key]bool{}
	for _, key := range roots {
		root, err := s.Load(key)
		if err != nil {
			return err
		}
		if err := mark(root, live); err != nil {
			return err
		}
	}
	s.mu.Lock()
	for key := range s.loaded {
		if !live[key] {
			delete(s.loaded, key)
		}
	}
	s.mu.Unlock()
	return s.journal.RetainBlobs(func(name string) bool { return live[Key(name)] })
}

func mark(d *Dir, live map[Key]bool) error {
	live[d.Key] = true
	for i := range d.Entries {
		if e := &d.Entries[i]; !e.Kind.IsDir() || live[e.Key()] {
			continue
		}
		child, err := d.Child(i)
		if err != nil {
			return err
		}
		if err := mark(child, live); err != nil {
			return err
		}
	}
	return nil
}

// A Writer adds Dirs to a Store, children before their parents, so that a
// stored Dir is always whole.
type Writer struct {
	store *Store
	batch journal.Batch
	added []*Dir
}

// NewWriter returns a Writer, which must be flushed.
func (s *Store) NewWriter() *Writer { return &Writer{store: s} }

// Put stores entries, in any order, under key, or under their hash if key is empty.
func (w *Writer) Put(key Key, entries []Entry) (*Dir, error) {
	sortEntries(entries)
	data := encode(entries)
	if key == "" {
		sum := sha256.Sum256(data)
		key = Key("d" + string(sum[:])) // no object id has this length
	}
	if err := w.store.journal.PutBlob(&w.batch, string(key), data); err != nil {
		return nil, err
	}
	entries, err := decode(string(data)) // one allocation then holds all the strings
	if err != nil {
		return nil, err
	}
	d := newDir(w.store, key, entries)
	w.added = append(w.added, d)
	return d, nil
}

// Flush commits what was put. Only then can it be loaded, or reached by Child.
func (w *Writer) Flush() error {
	if err := w.store.journal.Commit(&w.batch); err != nil {
		return err
	}
	for _, d := range w.added {
		w.store.remember(d)
	}
	w.added = nil
	return nil
}
