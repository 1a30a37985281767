package fs

import (
	"sync"
	"time"
)

// maxPause bounds a pause. A change that waits holds kernel locks, which whoever
// paused it may turn out to need.
const maxPause = 5 * time.Second

// Pause returns when the changes under way have finished, and makes further
// ones wait for resume.
func (g *Group) Pause() (resume func()) {
	g.changing.Lock()
	unlock := sync.OnceFunc(g.changing.Unlock)
	limit := time.AfterFunc(maxPause, unlock)
	return func() {
		limit.Stop()
		unlock()
	}
}
