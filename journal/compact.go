package journal

import (
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// Badger's compactors run only while commits come and the disk has room. They wake
// forty times a second for as long as they run, die of SIGBUS on a full disk, and
// drop the keys of a table that they fail to create (subcompact, in levels.go).

// park stops the compactors until the next transaction. Reads go on. It needs j.mu
// and, unless the journal is empty, a transaction since Open.
//
// Badger's one way to do that is to prepare for a stream. With anything in the
// memtable that fails, having stopped them, and before it would compact by itself.
func (j *Journal) park() {
	if j.parked == nil {
		j.parked = j.db.NewStreamWriter()
		_ = j.parked.PrepareIncremental()
	}
}

// unpark needs j.mu. No compaction starts in the next 50 ms.
func (j *Journal) unpark() {
	if j.parked != nil {
		j.parked.Cancel()
		j.parked = nil
	}
}

// rest parks the compactors, unless they have work or there has been a
// transaction after the one given. It reports whether they are stopped.
func (j *Journal) rest(after uint64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed || j.parked != nil {
		return true
	}
	due := func(l badger.LevelInfo) bool { return l.Score >= 1 && (l.Level == 0 || l.Adjusted >= 1) }
	if j.version.Load() != after || slices.ContainsFunc(j.db.Levels(), due) {
		return false
	}
	j.park()
	return true
}
