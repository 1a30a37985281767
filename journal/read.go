package journal

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/dgraph-io/badger/v4"
)

// get passes the value of key to use, and reports whether there is one.
func (j *Journal) get(key []byte, use func(value []byte) error) (bool, error) {
	w, recent := j.intake.get(key)
	switch {
	case !recent:
		return j.getStored(key, use)
	case w.deletes():
		return false, nil
	}
	return true, use(w.value)
}

// getStored is get without the intake.
func (j *Journal) getStored(key []byte, use func(value []byte) error) (bool, error) {
	txn := j.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read journal: %w", err)
	}
	return true, item.Value(use)
}

// scan visits the keys under prefix in order, with the prefix cut off. The
// slices are valid only during the call.
func (j *Journal) scan(prefix []byte, visit func(key, value []byte) error) (err error) {
	recent := j.intake.under(prefix)
	txn := j.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	stored := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer stored.Close()

	for stored.Rewind(); err == nil && (stored.Valid() || len(recent) > 0); {
		if stored.Valid() && (len(recent) == 0 || bytes.Compare(stored.Item().Key(), recent[0].key) < 0) {
			item := stored.Item()
			err = item.Value(func(value []byte) error { return visit(item.Key()[len(prefix):], value) })
			stored.Next()
			continue
		}
		w := recent[0]
		if recent = recent[1:]; stored.Valid() && bytes.Equal(stored.Item().Key(), w.key) {
			stored.Next()
		}
		if !w.deletes() {
			err = visit(w.key[len(prefix):], w.value)
		}
	}
	return err
}
