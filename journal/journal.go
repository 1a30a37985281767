// Package journal is the durable record of a repository's sandboxes: their
// layers, node by node and name by name, and small tables of everything else.
// It is the only package that knows Badger.
//
// A commit that has returned survives the death of the process, because
// Badger's write-ahead log is a shared mapping. It survives a power cut only
// after Sync. Commits are atomic, and a power cut keeps a prefix of them.
//
// The journal does not order concurrent commits to one key, nor isolate a read
// from a commit in progress; callers that share a key share a lock.
package journal

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	memTableSize = 4 << 20

	// maxValue keeps every value in the LSM tree. Badger's value log would
	// need its own garbage collection and its own fsync.
	maxValue = 512 << 10
)

// A Journal is safe for concurrent use.
type Journal struct {
	db    *badger.DB
	dir   *os.File
	space *space

	version atomic.Uint64 // of the newest commit begun
	commits atomic.Uint64 // how many have returned

	syncMu sync.Mutex
	synced uint64 // the value of commits that the last Sync covered

	idMu   sync.Mutex
	nextID uint64
	lastID uint64 // ids below it are reserved in the journal
}

// Open opens the journal in dir, creating it if dir does not exist.
func Open(dir string) (*Journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	d, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	j := &Journal{dir: d, space: newSpace(d)}
	if err := j.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("open journal %s: %w", dir, err), d.Close())
	}
	return j, nil
}

func (j *Journal) open() (err error) {
	if err := j.space.admitShrink(); err != nil {
		return err
	}
	if err := j.removeEmptyLogs(); err != nil {
		return err
	}
	if j.db, err = badger.OpenManaged(badgerOptions(j.dir.Name())); err != nil {
		return err
	}
	j.version.Store(j.db.MaxVersion())
	j.space.restoreReserve()
	return j.loadIDs()
}

func badgerOptions(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithMemTableSize(memTableSize).
		WithNumMemtables(3).
		WithValueThreshold(maxValue + 1).
		WithValueLogFileSize(16 << 20).
		WithBaseTableSize(1 << 20).
		WithBaseLevelSize(4 << 20).
		WithNumLevelZeroTables(2).
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithChecksumVerificationMode(options.OnBlockRead)
}

// removeEmptyLogs clears what a kill between creating a log and sizing it
// leaves behind. Badger fails to open beside such a file.
func (j *Journal) removeEmptyLogs() error {
	logs, err := j.files(".mem", ".vlog")
	if err != nil {
		return err
	}
	for _, name := range logs {
		if info, err := os.Stat(name); err == nil && info.Size() == 0 {
			if err := os.Remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close makes everything durable and releases the journal.
func (j *Journal) Close() error {
	return errors.Join(j.Sync(), j.space.admitShrink(), j.db.Close(), j.dir.Close())
}

// get passes the value of key to use, and reports whether there is one.
func (j *Journal) get(key []byte, use func(value []byte) error) (bool, error) {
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
func (j *Journal) scan(prefix []byte, visit func(key, value []byte) error) error {
	txn := j.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		item := it.Item()
		err := item.Value(func(value []byte) error { return visit(item.Key()[len(prefix):], value) })
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteAll removes the keys under prefix, in as many commits as it takes.
// Badger's DropPrefix would make unrelated commits fail while it ran.
func (j *Journal) deleteAll(prefix []byte) error {
	var b Batch
	err := j.scan(prefix, func(key, _ []byte) error {
		b.delete(append(prefix[:len(prefix):len(prefix)], key...))
		return j.CommitIfFull(&b)
	})
	if err != nil {
		return err
	}
	return j.Commit(&b)
}
