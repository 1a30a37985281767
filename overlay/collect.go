package overlay

import (
	"errors"
	"slices"

	"github.com/wtfs-dev/wtfs/journal"
)

// Collect frees the contents in frozen layers that every remaining stack has
// replaced or deleted, and returns when all deleted contents are off the disk.
//
// It can run beside anything. What all stacks hide stays hidden, since a record
// that hides another is never removed and new stacks descend from present ones.
func (s *Store) Collect() error {
	for l, above := range s.takeThinned() {
		if err := s.thin(l, above); err != nil {
			return err
		}
	}
	s.reaper.wake()
	return s.reaper.drain()
}

// takeThinned returns, for each layer worth a look, what lies above it in each stack.
func (s *Store) takeThinned() map[*layer][][]*layer {
	s.mu.Lock()
	defer s.mu.Unlock()
	above := map[*layer][][]*layer{}
	for _, stack := range s.stacks {
		for i, l := range stack {
			if s.thinned[l] {
				above[l] = append(above[l], stack[i+1:])
			}
		}
	}
	clear(s.thinned)
	return above
}

func (s *Store) thin(l *layer, above [][]*layer) error {
	slices.SortFunc(above, func(a, b []*layer) int { return len(a) - len(b) })
	hidden, err := s.replacedIn(above[0])
	for _, layers := range above[1:] {
		if err != nil || len(hidden) == 0 {
			break
		}
		var also map[NodeID]bool
		also, err = s.replacedIn(layers)
		for id := range hidden {
			if !also[id] {
				delete(hidden, id)
			}
		}
	}
	if err != nil {
		return err
	}
	b := journal.Batch{Frees: true}
	for id := range hidden {
		n, found, err := s.journal.Node(l.id, id)
		if err != nil {
			return err
		}
		if found && n.Data == journal.DataOwn {
			// An empty record stays, for any between that say "below".
			b.PutNode(l.id, &journal.Node{ID: id, Data: journal.DataNone})
			b.Doom(journal.Content{Layer: l.id, Node: id})
			l.bytes.Add(-n.Size)
		}
		if err := s.journal.CommitIfFull(&b); err != nil {
			return err
		}
	}
	return s.journal.Commit(&b)
}

// replacedIn returns the nodes from below some layers whose contents those
// layers have replaced.
func (s *Store) replacedIn(above []*layer) (map[NodeID]bool, error) {
	replaced := map[NodeID]bool{}
	for _, upper := range above {
		err := s.journal.EachNode(upper.id, func(n journal.Node) error {
			if n.ID > NodeID(above[0].id) {
				return errEnough
			}
			if n.Data != journal.DataBelow {
				replaced[n.ID] = true
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return nil, err
		}
	}
	return replaced, nil
}

// Size returns the bytes of content in those of a stack's layers that are newer than after.
func (s *Store) Size(id StackID, after uint64) (total int64, err error) {
	layers, err := s.stack(id)
	for _, l := range layers {
		if uint64(l.id) <= after {
			continue
		}
		if !l.counted.Load() {
			if err := s.count(l); err != nil {
				return 0, err
			}
		}
		total += l.bytes.Load()
	}
	return total, err
}

func (s *Store) count(l *layer) error {
	var size int64
	err := s.journal.EachNode(l.id, func(n journal.Node) error {
		if n.Data == journal.DataOwn {
			size += n.Size
		}
		return nil
	})
	l.bytes.Store(size) // writes during the count may be missed; it is only shown
	l.counted.Store(err == nil)
	return err
}
