package journal

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// A Batch is a set of changes that take effect together. The zero value is empty.
type Batch struct {
	// Frees marks a batch whose purpose is to give space back. It is let
	// through on a nearly full disk. One that only deletes needs no mark.
	Frees bool

	writes []write
	bytes  int
	puts   bool
}

type write struct {
	key, value []byte // a nil value deletes
}

func (b *Batch) put(key, value []byte) {
	b.writes = append(b.writes, write{key, value})
	b.bytes += len(key) + len(value)
	b.puts = true
}

func (b *Batch) delete(key []byte) {
	b.writes = append(b.writes, write{key: key})
	b.bytes += len(key)
}

// Full reports whether a job that need not be atomic should commit what it has.
// Badger refuses a transaction above 15% of a memtable.
func (b *Batch) Full() bool {
	return len(b.writes) >= 1000 || b.bytes >= 192<<10
}

// CommitIfFull commits b if it is full.
func (j *Journal) CommitIfFull(b *Batch) error {
	if !b.Full() {
		return nil
	}
	return j.Commit(b)
}

// Commit applies b and empties it. It returns ENOSPC, having changed nothing,
// when the disk is too full.
func (j *Journal) Commit(b *Batch) error {
	if len(b.writes) == 0 {
		return nil
	}
	if err := j.admit(b); err != nil {
		return err
	}
	if err := j.apply(b); err != nil {
		return fmt.Errorf("write journal: %w", err)
	}
	j.syncLater()
	*b = Batch{Frees: b.Frees, writes: b.writes[:0]}
	return nil
}

func (j *Journal) admit(b *Batch) error {
	if b.Frees || !b.puts {
		return j.space.admitShrink()
	}
	return j.Room(int64(b.bytes))
}

// stampKey is written by each commit that only deletes. Compaction could
// otherwise leave no trace of the newest, which would pass for damage.
var stampKey = []byte{prefixMeta, 'v'}

func (j *Journal) apply(b *Batch) error {
	txn := j.db.NewTransactionAt(0, true) // it reads nothing
	defer txn.Discard()
	if err := b.fill(txn); err != nil {
		return err
	}
	j.commitMu.Lock()
	defer j.commitMu.Unlock()
	version := j.version.Load() + 1
	if err := txn.CommitAt(version, nil); err != nil {
		return err
	}
	if j.version.Store(version); version%256 == 0 {
		j.db.SetDiscardTs(version) // lets compaction drop overwritten values
	}
	return nil
}

func (b *Batch) fill(txn *badger.Txn) (err error) {
	for _, w := range b.writes {
		switch {
		case w.value == nil:
			err = txn.Delete(w.key)
		case len(w.value) > maxValue:
			err = fmt.Errorf("a record of %d bytes is above the limit of %d", len(w.value), maxValue)
		default:
			err = txn.Set(w.key, w.value)
		}
		if err != nil {
			return err
		}
	}
	if !b.leavesAValue() {
		return txn.Set(stampKey, nil)
	}
	return nil
}

// leavesAValue reports false if b may leave nothing but tombstones.
func (b *Batch) leavesAValue() bool {
	first := b.writes[0]
	deleted := func(w write) bool { return w.value == nil && bytes.Equal(w.key, first.key) }
	return !slices.ContainsFunc(b.writes, deleted)
}
