package overlay

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	"github.com/wtfs-dev/wtfs/journal"
)

// A StackID names a stack of layers: a sandbox's files, or a checkpoint of them.
type StackID uint64

func (id StackID) key() string { return strconv.FormatUint(uint64(id), 10) }

// stackTable lists each stack's layers, bottom first.
const stackTable journal.Table[[]journal.LayerID] = "stack"

// A Store holds a repository's layers and the stacks made of them.
type Store struct {
	journal *journal.Journal
	files   *fileCache
	reaper  *reaper
	reclaim func()

	mu     sync.Mutex
	stacks map[StackID][]*layer // the slices are never modified
	layers map[journal.LayerID]*layer
	// thinned holds the frozen layers that have lost a stack since the last
	// Collect, and so may have contents that nobody can see.
	thinned map[*layer]bool
}

// OpenStore opens the store whose records are in j and whose contents are in dir.
// When the disk is full it calls reclaim, from a writer, to free what can be spared.
func OpenStore(j *journal.Journal, dir string, reclaim func()) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{
		journal: j,
		reclaim: reclaim,
		files:   newFileCache(dir),
		stacks:  map[StackID][]*layer{},
		layers:  map[journal.LayerID]*layer{},
		thinned: map[*layer]bool{},
	}
	err := stackTable.Each(j, "", func(key string, ids []journal.LayerID) error {
		id, err := strconv.ParseUint(key, 10, 64)
		if err != nil || len(ids) == 0 {
			return fmt.Errorf("damaged record of stack %q", key)
		}
		s.stacks[StackID(id)] = s.acquire(ids)
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, l := range s.layers {
		s.thinned[l] = true // the last daemon may have died before its Collect
	}
	s.reaper = startReaper(j, s.files)
	return s, nil
}

// Close finishes pending deletions. No Tree may be in use.
func (s *Store) Close() error {
	err := s.reaper.stop()
	s.files.closeAll()
	return err
}

// NewStackID reserves a name for a stack, so that a caller can record it before
// the stack exists and never leak one.
func (s *Store) NewStackID() (StackID, error) {
	id, err := s.journal.NewID()
	return StackID(id), err
}

// Create makes a stack of one empty layer.
func (s *Store) Create(id StackID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids, err := s.withNewTop(nil)
	if err != nil {
		return err
	}
	return s.setStacks(map[StackID][]journal.LayerID{id: ids})
}

// Drop deletes stacks, and the layers that only they had. No Tree may be open
// on them. Dropping a stack that does not exist does nothing.
func (s *Store) Drop(ids ...StackID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		if err := s.setStacks(map[StackID][]journal.LayerID{id: nil}); err != nil {
			return err
		}
	}
	return nil
}

// Has reports whether a stack exists.
func (s *Store) Has(id StackID) bool {
	_, err := s.stack(id)
	return err == nil
}

var errNoStack = errors.New("the journal has no such stack of layers")

func (s *Store) stack(id StackID) ([]*layer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layers := s.stacks[id]; layers != nil {
		return layers, nil
	}
	return nil, fmt.Errorf("%w: %d", errNoStack, id)
}

func (s *Store) withNewTop(frozen []*layer) ([]journal.LayerID, error) {
	top, err := s.journal.NewID()
	return append(layerIDs(frozen), journal.LayerID(top)), err
}

// setStacks replaces stacks in one commit; nil deletes one. It needs s.mu.
func (s *Store) setStacks(changes map[StackID][]journal.LayerID) error {
	b := journal.Batch{Frees: true}
	uses := map[journal.LayerID]int{}
	for id, ids := range changes {
		if ids == nil {
			stackTable.Delete(&b, id.key())
			generationTable.Delete(&b, id.key())
		} else {
			stackTable.Put(&b, id.key(), ids)
		}
		for _, l := range ids {
			uses[l]++
		}
		for _, l := range s.stacks[id] {
			uses[l.id]--
		}
	}
	for id, n := range uses {
		if n < 0 && s.layers[id].stacks+n == 0 {
			b.Doom(journal.Content{Layer: id})
		}
	}
	if err := s.journal.Commit(&b); err != nil {
		return err
	}
	var replaced []*layer
	for id, ids := range changes {
		replaced = append(replaced, s.stacks[id]...)
		if delete(s.stacks, id); ids != nil {
			s.stacks[id] = s.acquire(ids)
		}
	}
	s.release(replaced)
	return nil
}

func (s *Store) acquire(ids []journal.LayerID) []*layer {
	layers := make([]*layer, len(ids))
	for i, id := range ids {
		if s.layers[id] == nil {
			s.layers[id] = &layer{id: id}
		}
		layers[i] = s.layers[id]
		layers[i].stacks++
	}
	return layers
}

func (s *Store) release(layers []*layer) {
	for _, l := range layers {
		if l.stacks--; l.stacks > 0 {
			s.thinned[l] = true
			continue
		}
		delete(s.layers, l.id)
		delete(s.thinned, l)
		s.reaper.wake()
	}
}

// room returns ENOSPC unless n more bytes fit, counting what deleted files have
// yet to give back.
func (s *Store) room(n int64) error {
	if s.journal.Room(n) == nil {
		return nil
	}
	s.reclaim()
	if err := s.reaper.drain(); err != nil {
		return err
	}
	return s.journal.Room(n)
}
