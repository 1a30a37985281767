package overlay

import (
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wtfs-dev/wtfs/journal"
)

// reapDelay lets deletions share one sync of the journal.
const reapDelay = time.Second

// The reaper deletes doomed contents once their doom is durable. Deleting them
// sooner would let a power cut bring a name back without its file.
type reaper struct {
	journal *journal.Journal
	files   *fileCache
	pending atomic.Bool

	mu      sync.Mutex // held while reaping
	stopped bool
}

func startReaper(j *journal.Journal, files *fileCache) *reaper {
	r := &reaper{journal: j, files: files}
	r.wake()
	return r
}

// wake says that something has been doomed.
func (r *reaper) wake() {
	if r.pending.Swap(true) {
		return
	}
	time.AfterFunc(reapDelay, func() {
		if err := r.drain(); err != nil {
			log.Printf("free deleted files: %v", err)
		}
	})
}

// drain returns when all that was doomed before it is gone.
func (r *reaper) drain() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped || !r.pending.Swap(false) {
		return nil
	}
	err := r.reap()
	if err != nil {
		r.wake()
	}
	return err
}

func (r *reaper) reap() error {
	doomed, err := r.journal.Doomed()
	if err != nil || len(doomed) == 0 {
		return err
	}
	if err := r.journal.Sync(); err != nil {
		return err
	}
	var b journal.Batch
	for _, c := range doomed {
		if err := r.files.remove(c); err != nil {
			return err
		}
		if c.Node == 0 {
			if err := r.journal.DeleteLayer(c.Layer); err != nil {
				return err
			}
		}
		b.Buried(c)
		if err := r.journal.CommitIfFull(&b); err != nil {
			return err
		}
	}
	return r.journal.Commit(&b)
}

func (r *reaper) stop() error {
	err := r.drain()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	return err
}
