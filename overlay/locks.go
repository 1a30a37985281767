package overlay

import "sync"

// contentLocks has a lock for each file whose bytes are being changed.
type contentLocks struct {
	mu   sync.Mutex
	held map[NodeID]*sync.WaitGroup
}

func (c *contentLocks) lock(id NodeID) (unlock func()) {
	mine := new(sync.WaitGroup)
	mine.Add(1)
	c.mu.Lock()
	for theirs := c.held[id]; theirs != nil; theirs = c.held[id] {
		c.mu.Unlock()
		theirs.Wait()
		c.mu.Lock()
	}
	if c.held == nil {
		c.held = map[NodeID]*sync.WaitGroup{}
	}
	c.held[id] = mine
	c.mu.Unlock()
	return func() {
		c.mu.Lock()
		delete(c.held, id)
		c.mu.Unlock()
		mine.Done()
	}
}
