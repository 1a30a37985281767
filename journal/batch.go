package journal

import "fmt"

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
	version := j.version.Add(1)
	if err := j.apply(b, version); err != nil {
		return fmt.Errorf("write journal: %w", err)
	}
	if j.commits.Add(1)%256 == 1 {
		j.db.SetDiscardTs(version) // lets compaction drop overwritten values
	}
	*b = Batch{Frees: b.Frees, writes: b.writes[:0]}
	return nil
}

func (j *Journal) admit(b *Batch) error {
	if b.Frees || !b.puts {
		return j.space.admitShrink()
	}
	return j.Room(int64(b.bytes))
}

func (j *Journal) apply(b *Batch, version uint64) (err error) {
	txn := j.db.NewTransactionAt(version, true)
	defer txn.Discard()
	for _, w := range b.writes {
		if w.value == nil {
			err = txn.Delete(w.key)
		} else {
			err = txn.Set(w.key, w.value)
		}
		if err != nil {
			return err
		}
	}
	return txn.CommitAt(version, nil)
}
