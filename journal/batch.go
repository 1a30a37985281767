package journal

import (
	"bytes"

	"github.com/wtfs-dev/wtfs/internal/varint"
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

// A write is not modified once it is in a Batch.
type write struct {
	key, value []byte // a nil value deletes
}

func (w write) deletes() bool { return w.value == nil }

func compareKeys(a, b write) int { return bytes.Compare(a.key, b.key) }

func (w write) encode(to *varint.Writer) {
	to.String(string(w.key))
	if w.deletes() {
		to.Uints(0)
		return
	}
	to.Uints(1)
	to.String(string(w.value))
}

func decodeWrites(record []byte) (writes []write, whole bool) {
	for r := varint.NewReader(string(record)); !r.Done(); {
		w := write{key: []byte(r.String())}
		if len(w.key) == 0 {
			return nil, false
		}
		if r.Uint() != 0 {
			w.value = append([]byte{}, r.String()...)
		}
		writes = append(writes, w)
	}
	return writes, true
}
