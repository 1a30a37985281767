// Package journal is the durable record of a repository's sandboxes: their
// layers, node by node and name by name, and small tables of everything else.
// It is the only package that knows Badger.
//
// Commits gather in the intake, and go to Badger many to a transaction. One that
// has returned survives the death of the process, because the logs of both are
// shared mappings. It survives a power cut only after Sync, which also runs by
// itself a few seconds after a commit. Commits are atomic, and a power cut keeps
// a prefix of them. A journal that has lost more than that is damaged, and does
// not open until it has been salvaged.
//
// The journal does not order concurrent commits to one key, nor isolate a read
// from a commit in progress; callers that share a key share a lock.
package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"golang.org/x/sys/unix"
)

const (
	memTableSize = 4 << 20

	// maxValue keeps every value in the LSM tree. Badger's value log would
	// need its own garbage collection and its own fsync.
	maxValue = 512 << 10
)

// lockTimeout is how long the journal's last process may take to end.
const lockTimeout = 10 * time.Second

// A Journal is safe for concurrent use.
type Journal struct {
	db    *badger.DB
	dir   *os.File // locked
	space *space

	// The locks are taken in this order: idMu, syncMu, mu, and then the intake's or the space's.
	mu      sync.Mutex // puts the commits in order
	intake  *intake
	version atomic.Uint64        // of Badger's newest transaction
	parked  *badger.StreamWriter // while the compactors are stopped
	closed  bool                 // set under syncMu too

	syncDue atomic.Bool
	syncMu  sync.Mutex
	synced  uint64 // the version that the last Sync covered
	mark    *os.File

	idMu   sync.Mutex
	nextID uint64
	lastID uint64 // ids below it are reserved in the journal
}

// Open opens the journal in dir, creating it if there has never been one.
func Open(dir string) (*Journal, error) {
	d, err := lock(dir)
	if err != nil {
		return nil, err
	}
	if err := checkNotSalvaging(dir); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return openLocked(d)
}

func openLocked(d *os.File) (*Journal, error) {
	j := &Journal{dir: d, space: newSpace(d)}
	if err := j.open(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return j, nil
}

// lock waits, which Badger's own lock does not: a killed process gives up its
// locks one by one.
func lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	d, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(time.Millisecond) {
		if err = unix.Flock(int(d.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return d, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("lock the journal, which another process may have open: %w", err), d.Close())
		}
	}
}

func (j *Journal) open() (err error) {
	dir := j.dir.Name()
	if err := j.prepare(); err != nil {
		return err
	}
	if j.mark, err = os.OpenFile(markFile(dir), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if j.db, err = badger.OpenManaged(badgerOptions(dir)); err != nil {
		return errors.Join(fmt.Errorf("open the journal: %w", err), j.mark.Close())
	}
	j.version.Store(j.db.MaxVersion())
	if err := j.resume(); err != nil {
		return errors.Join(fmt.Errorf("open the journal: %w", err), j.db.Close(), j.mark.Close())
	}
	j.space.restoreReserve()
	j.syncLater()
	return j.loadIDs()
}

// resume gives Badger what the last process left in the intake. It makes a
// transaction even of nothing, for park's sake.
func (j *Journal) resume() (err error) {
	var stamp []byte
	if _, err := j.getStored(stampKey, func(value []byte) error { stamp = slices.Clone(value); return nil }); err != nil {
		return err
	}
	if j.intake, err = openIntake(j.dir.Name(), stamp); err != nil || j.Empty() {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.transact(j.intake.all())
}

// prepare refuses a damaged journal, and takes from a sound one what Badger
// should not see.
func (j *Journal) prepare() error {
	dir := j.dir.Name()
	found, err := inspect(dir, false)
	if err == nil {
		err = found.checkAgainstMark(dir)
	}
	if err != nil {
		return err
	}
	if err := found.tidy(dir); err != nil {
		return err
	}
	return j.space.admitOpen(len(found.unlisted) > 0)
}

// tidy cuts each log to its sound part. A power cut can keep one log and lose
// the end of the one before, and a kill can leave an empty one, beside which
// Badger fails to open. It would also sync each log that it had to cut, and each
// value log, which holds nothing, while every caller waits for the takeover.
func (found inspection) tidy(dir string) error {
	logs, err := files(dir, ".mem", ".vlog")
	for _, name := range slices.Concat(logs, found.unlisted) {
		if size := found.sound[name]; size > 0 {
			err = errors.Join(err, os.Truncate(name, int64(size)))
		} else {
			err = errors.Join(err, os.Remove(name))
		}
	}
	return err
}

// Empty reports whether nothing has ever been committed.
func (j *Journal) Empty() bool { return j.version.Load() == 0 }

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
		WithNumLevelZeroTablesStall(math.MaxInt). // the compactors may be parked
		WithNumCompactors(2).
		WithBypassLockGuard(true).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithChecksumVerificationMode(options.OnBlockRead)
}

// Close makes everything durable and releases the journal.
func (j *Journal) Close() error {
	err := j.Sync()
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return fs.ErrClosed
	}
	j.closed = true
	err = errors.Join(err, j.intake.close(), j.mark.Close())
	if !j.space.canFlush() {
		return err // Badger has no room to flush; it goes with the process
	}
	j.unpark()
	return errors.Join(err, j.db.Close(), j.dir.Close())
}
