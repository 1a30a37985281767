package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/ristretto/v2/z"

	"github.com/wtfs-dev/wtfs/internal/varint"
)

// What the intake holds must fit in one Badger transaction.
const (
	intakeSize = 128 << 10
	intakeKeys = 4000

	intakeHeader = 8 // before each commit: its length and its checksum
)

// The intake holds the newest commits until there are enough to be worth a
// Badger transaction, each of which wakes two other threads. Most commits
// rewrite the records of the one before, and Badger gets only the last of each.
//
// Its log is a shared mapping, which outlives the process and is never synced.
// Each checksum in it continues the one before, and the first continues the
// stamp of Badger's newest transaction. So the only commits that can be read back
// are those that follow that transaction, in order and with none missing.
type intake struct {
	// Journal.mu guards these.
	log     *z.MmapFile
	end     int
	sum     uint32
	scratch varint.Writer

	// A change to writes takes mu as well, so that readers need not wait for Badger.
	mu     sync.RWMutex
	writes map[string]write // the last of each key
}

// openIntake reads back the commits that follow stamp.
func openIntake(dir string, stamp []byte) (*intake, error) {
	log, err := z.OpenMmapFile(filepath.Join(dir, "intake"), os.O_RDWR|os.O_CREATE, intakeSize)
	if err != nil && !errors.Is(err, z.NewFile) {
		return nil, err
	}
	in := &intake{log: log, writes: map[string]write{}}
	in.restart(stamp)
	for in.readBack() {
	}
	return in, nil
}

// restart empties the intake, whose commits Badger now has.
func (in *intake) restart(stamp []byte) {
	in.end, in.sum = 0, crc32.Checksum(stamp, castagnoli)
	in.mu.Lock()
	defer in.mu.Unlock()
	clear(in.writes)
}

// add logs a commit, and reports false if it does not fit.
func (in *intake) add(b *Batch) bool {
	free := in.log.Data[in.end:]
	if b.bytes > len(free) || len(in.writes)+len(b.writes) > intakeKeys {
		return false
	}
	in.scratch = in.scratch[:0]
	for _, w := range b.writes {
		w.encode(&in.scratch)
	}
	if intakeHeader+len(in.scratch) > len(free) {
		return false
	}
	sum := crc32.Update(in.sum, castagnoli, in.scratch)
	binary.BigEndian.PutUint32(free, uint32(len(in.scratch)))
	binary.BigEndian.PutUint32(free[4:], sum)
	in.advance(b.writes, copy(free[intakeHeader:], in.scratch), sum)
	return true
}

// readBack takes up the next commit in the log, if there is one.
func (in *intake) readBack() bool {
	rest := in.log.Data[in.end:]
	if len(rest) < intakeHeader {
		return false
	}
	size, sum := binary.BigEndian.Uint32(rest), binary.BigEndian.Uint32(rest[4:])
	if rest = rest[intakeHeader:]; size == 0 || uint64(size) > uint64(len(rest)) || crc32.Update(in.sum, castagnoli, rest[:size]) != sum {
		return false
	}
	writes, whole := decodeWrites(rest[:size])
	if whole {
		in.advance(writes, int(size), sum)
	}
	return whole
}

func (in *intake) advance(writes []write, size int, sum uint32) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, w := range writes {
		in.writes[string(w.key)] = w
	}
	in.end, in.sum = in.end+intakeHeader+size, sum
}

func (in *intake) get(key []byte) (w write, found bool) {
	in.mu.RLock()
	defer in.mu.RUnlock()
	w, found = in.writes[string(key)]
	return w, found
}

// under returns the writes to keys that start with prefix, in order of key.
func (in *intake) under(prefix []byte) (writes []write) {
	in.mu.RLock()
	defer in.mu.RUnlock()
	for key, w := range in.writes {
		if strings.HasPrefix(key, string(prefix)) {
			writes = append(writes, w)
		}
	}
	slices.SortFunc(writes, compareKeys)
	return writes
}

func (in *intake) all() []write { return slices.Collect(maps.Values(in.writes)) }

// close leaves an intake in which nothing fits. The library's Close would sync.
func (in *intake) close() error {
	err := errors.Join(z.Munmap(in.log.Data), in.log.Fd.Close())
	in.log.Data, in.end = nil, 0
	return err
}
