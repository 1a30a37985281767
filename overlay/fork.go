package overlay

import (
	"slices"

	"github.com/wtfs-dev/wtfs/journal"
)

// Fork makes the stack id a copy of t at one instant. It freezes t's top layer
// and gives both a new one, so its cost does not depend on what they hold.
func (t *Tree) Fork(id StackID) error {
	t.writers.Lock()
	defer t.writers.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.store
	s.mu.Lock()
	defer s.mu.Unlock()

	frozen, changes := t.layers, map[StackID][]journal.LayerID{}
	var err error
	if t.top().empty() {
		frozen = frozen[:len(frozen)-1]
	} else if changes[t.stack], err = s.withNewTop(frozen); err != nil {
		return err
	}
	if changes[id], err = s.withNewTop(frozen); err != nil {
		return err
	}
	if err := s.setStacks(changes); err != nil {
		return err
	}
	t.setLayers(s.stacks[t.stack])
	return nil
}

// Inherit lets t answer the tokens of the Tree that it was just forked from.
// The parent's changes since the fork are reported too, which is harmless.
func (t *Tree) Inherit(parent *Tree) {
	parent.mu.Lock()
	m := parent.monitor
	m.changes = slices.Clone(m.changes)
	parent.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.monitor = m
}

// Untouched reports whether t is its base and nothing more.
func (t *Tree) Untouched() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.layers) == 1 && t.top().empty()
}
