package journal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// ErrDamaged means that the journal has lost something that was durable.
var ErrDamaged = errors.New("the journal is damaged")

// Badger makes the best of what it finds, and says nothing: it cuts a log at the
// first bad entry, carries on with the next log, and deletes the tables that its
// manifest lacks. So the files are inspected before it sees them. Transactions
// are numbered without gaps, which makes any loss show.
type inspection struct {
	reach    uint64         // every transaction up to this one is there
	sound    map[string]int // how many bytes of each log lead up to reach
	unlisted []string       // the tables that were never finished, or have been replaced
}

// inspect changes nothing. If thorough, it checks every block of every table.
func inspect(dir string, thorough bool) (found inspection, err error) {
	if err := found.tables(dir, thorough); err != nil {
		return found, err
	}
	logs, err := files(dir, ".mem")
	if err != nil {
		return found, err
	}
	found.sound = map[string]int{}
	for _, name := range logs {
		logged, err := readLog(name)
		if err != nil || logged.first > found.reach+1 {
			return found, err
		}
		found.reach, found.sound[name] = max(found.reach, logged.last), logged.end
	}
	return found, nil
}

// readLog maps the log, most of which is usually a hole.
func readLog(name string) (logRange, error) {
	if info, err := os.Stat(name); err != nil || info.Size() == 0 {
		return logRange{}, err
	}
	f, err := z.OpenMmapFile(name, os.O_RDONLY, 0)
	if err != nil {
		return logRange{}, err
	}
	return parseLog(f.Data), f.Close(-1)
}

// checkAgainstMark tells damage from the loss of an unsynced tail.
func (found inspection) checkAgainstMark(dir string) error {
	if synced := readMark(dir); found.reach < synced {
		return fmt.Errorf("%w: it has %d of the %d transactions that were on the disk", ErrDamaged, found.reach, synced)
	}
	return nil
}

// Verify reads all of a journal that is not open, and returns ErrDamaged if it
// is. Open looks only at the logs and the tables' indexes, to be quick, and
// Badger takes a block with a bad checksum for one that lacks the key.
func Verify(dir string) (empty bool, err error) {
	d, err := lock(dir)
	if err != nil {
		return false, err
	}
	defer d.Close()
	found, err := inspect(dir, true)
	return found.reach == 0, cmp.Or(err, found.checkAgainstMark(dir), checkNotSalvaging(dir))
}

// Check is what Verify can do for a journal that is open.
func (j *Journal) Check() (err error) {
	defer func() {
		if recover() != nil { // Badger trips over its own report of a bad block
			err = damage("a table", errors.New("a checksum is wrong"))
		}
	}()
	if _, err := os.Lstat(filepath.Join(j.dir.Name(), badger.ManifestFilename)); err != nil {
		return damage(badger.ManifestFilename, err)
	}
	if err := j.db.VerifyChecksum(); err != nil {
		return damage("a table", err)
	}
	return nil
}

func (found *inspection) tables(dir string, thorough bool) (err error) {
	if found.unlisted, err = files(dir, ".sst"); err != nil {
		return err
	}
	f, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) && len(found.unlisted) == 0 {
		return nil
	}
	if err != nil {
		return damage(badger.ManifestFilename, err)
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, 0, badgerOptions(dir))
	if err != nil {
		return damage(badger.ManifestFilename, err)
	}
	for id := range manifest.Tables {
		name := table.NewFilename(id, dir)
		version, err := inspectTable(name, thorough)
		if err != nil {
			return damage(filepath.Base(name), err)
		}
		found.reach = max(found.reach, version)
		found.unlisted = slices.DeleteFunc(found.unlisted, func(have string) bool { return have == name })
	}
	return nil
}

// damage blames a file, unless the system was unable to give it to us.
func damage(name string, err error) error {
	if errors.As(err, new(*fs.PathError)) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("%w: %s: %.200s", ErrDamaged, name, reason)
}

func inspectTable(name string, thorough bool) (newest uint64, err error) {
	f, err := z.OpenMmapFile(name, os.O_RDONLY, 0)
	if err != nil {
		return 0, err
	}
	defer f.Close(-1)
	defer func() {
		if recover() != nil { // how Badger reports some bad indexes
			err = errors.New("its index is unreadable")
		}
	}()
	o := table.Options{BlockSize: badgerOptions("").BlockSize, ChkMode: options.NoVerification}
	if thorough {
		o.ChkMode = options.OnTableRead
	}
	t, err := table.OpenTable(f, o)
	if err != nil {
		return 0, err
	}
	return t.MaxVersion(), nil
}

// The layout of a log, from Badger's memtable.go and structs.go.
const (
	logHeaderSize = 20
	bitFinTxn     = 1 << 7 // marks a transaction's last entry, whose value is its number
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A logRange is the transactions that Badger would replay from a log. It is zero
// if there are none.
type logRange struct {
	first, last uint64
	end         int // the offset after the last
}

func parseLog(data []byte) (r logRange) {
	for at := min(len(data), logHeaderSize); ; {
		value, size := logEntry(data[at:])
		if size == 0 {
			return r
		}
		if data[at]&bitFinTxn != 0 {
			r.last, _ = strconv.ParseUint(string(value), 10, 64)
			r.first, r.end = cmp.Or(r.first, r.last), at+size
		}
		at += size
	}
}

// logEntry returns the value and the size of the entry that data starts with,
// or size 0 if there is no whole one.
func logEntry(data []byte) (value []byte, size int) {
	var fields [3]int // the lengths of the key and the value, and an expiry
	size = 2          // two bytes of flags
	for i := range fields {
		v, n := binary.Uvarint(data[min(size, len(data)):])
		if n <= 0 || v > uint64(len(data)) {
			return nil, 0
		}
		fields[i], size = int(v), size+n
	}
	end := size + fields[0] + fields[1]
	if fields[0] == 0 || end+crc32.Size > len(data) || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return nil, 0
	}
	return data[end-fields[1] : end], end + crc32.Size
}
