package journal

import (
	"log"

	"github.com/dgraph-io/badger/v4"
)

// Badger's own compactors wake forty times a second for ever, and die of SIGBUS
// if the disk cannot hold what they write. So they are off, and the journal
// merges its new tables into the rest when they are a good part of the whole, or
// so many that reads slow down.
const (
	compactShare = 4 // the rest may be this many times their size
	maxNewTables = 16
)

func compactionDue(levels []badger.LevelInfo) (due bool, size int64) {
	for _, l := range levels {
		size += l.Size
	}
	fresh := levels[0]
	return fresh.NumTables >= maxNewTables || fresh.NumTables > 1 && fresh.Size*compactShare >= size-fresh.Size, size
}

func (j *Journal) compactIfDue() {
	if !j.compacting.TryLock() {
		return
	}
	if due, size := compactionDue(j.db.Levels()); !due || j.Room(size) != nil {
		j.compacting.Unlock()
		return
	}
	j.db.SetDiscardTs(j.version.Load()) // nobody reads an overwritten value
	go func() {
		defer j.compacting.Unlock()
		if err := j.db.Flatten(1); err != nil {
			log.Printf("compact the journal: %v", err)
		}
	}()
}
