package manifest

import "errors"

// Retain deletes, for good, every Dir that is not in one of the given
// manifests, and passes each that stays to kept. No Writer may be at work.
//
// Recipes go first and parents before their children, so that what a kill
// leaves behind is whole.
func (s *Store) Retain(roots []Key, kept func(*Dir)) error {
	c := collector{Store: s, kept: kept, live: map[Key]bool{}, heights: map[Key]int{}}
	for _, key := range roots {
		if err := c.mark(key); err != nil {
			return err
		}
	}
	tallest := 0
	err := s.journal.RetainBlobs(func(name string) bool {
		if isRecipe(name) {
			key, _, _ := s.journal.Blob(name)
			return c.live[Key(key)]
		}
		tallest = max(tallest, c.height(Key(name)))
		return true
	})
	s.mu.Lock()
	for key := range s.loaded {
		if !c.live[key] {
			delete(s.loaded, key)
		}
	}
	s.mu.Unlock()
	for height := tallest; height > 0 && err == nil; height-- {
		err = s.journal.RetainBlobs(func(name string) bool { return c.heights[Key(name)] != height })
	}
	return errors.Join(err, s.journal.Sync())
}

type collector struct {
	*Store
	kept    func(*Dir)
	live    map[Key]bool
	heights map[Key]int // of the dead
}

func (c *collector) mark(key Key) error {
	if c.live[key] {
		return nil
	}
	d, err := c.Load(key)
	if err != nil {
		return err
	}
	c.live[key] = true
	c.kept(d)
	for _, e := range d.All() {
		if !e.Kind.IsDir() {
			continue
		}
		if err := c.mark(e.Key()); err != nil {
			return err
		}
		// The next commit's manifest is derived from the trees as they are.
		if err := c.mark(Key(e.OID)); err != nil && !errors.Is(err, ErrUnknown) {
			return err
		}
	}
	return nil
}

// height is 0 for a live Dir, and for a dead one more than any of its children's.
func (c *collector) height(key Key) int {
	if height, known := c.heights[key]; known || c.live[key] {
		return height
	}
	height := 1
	if d, err := c.Load(key); err == nil { // a damaged one goes all the same
		for _, e := range d.All() {
			if e.Kind.IsDir() {
				height = max(height, 1+c.height(e.Key()))
			}
		}
	}
	c.heights[key] = height
	return height
}
