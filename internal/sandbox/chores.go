package sandbox

import (
	"log"
	"sync"
)

// chores is the work that goes on after a call has been answered.
type chores struct {
	mu      sync.Mutex
	stopped bool
	running sync.WaitGroup
}

func (c *chores) start(name string, chore func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		c.running.Go(func() {
			if err := chore(); err != nil {
				log.Printf("%s: %v", name, err)
			}
		})
	}
}

func (c *chores) stop() {
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	c.running.Wait()
}
