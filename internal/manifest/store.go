package manifest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"strings"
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

// A Recipe stands for all that a Dir was derived from.
type Recipe [sha256.Size]byte

// The names in the journal that are not object ids have a length that none has.
const (
	hashPrefix   = "d"
	recipePrefix = "r"
)

func (r Recipe) name() string { return recipePrefix + string(r[:]) }

func isRecipe(name string) bool {
	return len(name) == len(Recipe{})+1 && strings.HasPrefix(name, recipePrefix)
}

// Recall returns the Dir that a recipe gave, or nil.
func (s *Store) Recall(r Recipe) (*Dir, error) {
	key, found, err := s.journal.Blob(r.name())
	if err != nil || !found {
		return nil, err
	}
	return s.Load(Key(key))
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
		key = Key(hashPrefix + string(sum[:]))
		if d, err := w.store.Load(key); err == nil {
			return d, nil
		}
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

// Note records that a recipe gives d, for as long as d is stored.
func (w *Writer) Note(r Recipe, d *Dir) error {
	return w.store.journal.PutBlob(&w.batch, r.name(), []byte(d.Key))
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
