package guard

// Still publishes, and runs use before anything more can be published. It tells
// use whether the agent's git was between two steps of a command.
func (g *Guard) Still(use func(busy bool) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return use(false)
	}
	before := g.stateStamp()
	if err := g.sync(); err != nil {
		return err
	}
	_, unlocked := g.private.Lstat("index.lock")
	return use(unlocked == nil || g.stateStamp() != before)
}
