package journal

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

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

// CommitIfFull commits b if it is full.
func (j *Journal) CommitIfFull(b *Batch) error {
	if !b.Full() {
		return nil
	}
	return j.Commit(b)
}

func (j *Journal) admit(b *Batch) error {
	switch {
	case b.puts && !b.Frees:
		return j.Room(int64(b.bytes))
	case j.space.surelyFits(0):
		return nil
	}
	return j.space.admitShrink()
}

func (j *Journal) apply(b *Batch) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.Empty() && j.intake.add(b) { // an empty journal has no stamp to follow
		return nil
	}
	if err := j.drainIntake(); err != nil {
		return err
	}
	return j.transact(b.writes)
}

// drainIntake needs j.mu.
func (j *Journal) drainIntake() error {
	if len(j.intake.writes) == 0 {
		return nil
	}
	return j.transact(j.intake.all())
}

// stampKey gets a random value in each transaction, which ties the intake to it.
// Without it, compaction could also leave no trace of a transaction that only
// deletes, and that would pass for damage.
var stampKey = []byte{prefixMeta, 'v'}

// transact makes Badger's next transaction, and empties the intake. It needs j.mu.
func (j *Journal) transact(writes []write) error {
	if j.closed {
		return fs.ErrClosed
	}
	if err := j.space.admitShrink(); err != nil {
		return err
	}
	j.unpark()
	stamp := binary.BigEndian.AppendUint64(nil, rand.Uint64())
	txn := j.db.NewTransactionAt(0, true) // it reads nothing
	defer txn.Discard()
	for _, w := range append(writes, write{stampKey, stamp}) {
		if err := w.addTo(txn); err != nil {
			return err
		}
	}
	if err := txn.CommitAt(j.version.Load()+1, nil); err != nil {
		return err
	}
	j.db.SetDiscardTs(j.version.Add(1)) // nobody reads an overwritten value
	j.intake.restart(stamp)
	if j.space.tight() {
		j.park()
	}
	return nil
}

func (w write) addTo(txn *badger.Txn) error {
	switch {
	case w.deletes():
		return txn.Delete(w.key)
	case len(w.value) > maxValue:
		return fmt.Errorf("a record of %d bytes is above the limit of %d", len(w.value), maxValue)
	}
	return txn.Set(w.key, w.value)
}

// deleteAll removes the keys under prefix, in as many commits as it takes.
// Badger's DropPrefix would make unrelated commits fail while it ran.
func (j *Journal) deleteAll(prefix []byte) error {
	return j.deleteWhere(prefix, func([]byte) bool { return true })
}

// deleteWhere passes doomed each key with the prefix cut off.
func (j *Journal) deleteWhere(prefix []byte, doomed func(key []byte) bool) error {
	var b Batch
	err := j.scan(prefix, func(key, _ []byte) error {
		if doomed(key) {
			b.delete(slices.Concat(prefix, key))
		}
		return j.CommitIfFull(&b)
	})
	if err != nil {
		return err
	}
	return j.Commit(&b)
}
