package journal

import "encoding/binary"

// FirstID is the first id that NewID returns. The node ids below it belong to
// base trees.
const FirstID = 1 << 28

const idBlock = 1 << 16

var idKey = []byte{prefixMeta, 'i'}

func (j *Journal) loadIDs() error {
	j.lastID = FirstID
	_, err := j.get(idKey, func(value []byte) error {
		if len(value) != 8 {
			return errCorrupt
		}
		j.lastID = binary.BigEndian.Uint64(value)
		return nil
	})
	j.nextID = j.lastID
	return err
}

// NewID returns a number greater than any that it has ever returned. It
// serves for nodes, directory positions, layers and stacks alike.
func (j *Journal) NewID() (uint64, error) {
	j.idMu.Lock()
	defer j.idMu.Unlock()
	if j.nextID == j.lastID {
		b := Batch{Frees: true} // removing a sandbox needs ids too
		b.put(idKey, binary.BigEndian.AppendUint64(nil, j.lastID+idBlock))
		if err := j.Commit(&b); err != nil {
			return 0, err
		}
		// Content files are named by id. After a power cut, a reused id could
		// find another file's bytes.
		if err := j.Sync(); err != nil {
			return 0, err
		}
		j.lastID += idBlock
	}
	j.nextID++
	return j.nextID - 1, nil
}

// SkipIDs sees to it that no id up to last is ever returned again.
func (j *Journal) SkipIDs(last uint64) error {
	j.idMu.Lock()
	if last >= j.nextID {
		j.nextID, j.lastID = last+1, last+1
	}
	j.idMu.Unlock()
	_, err := j.NewID() // records it
	return err
}

// NextID returns a number above every id so far and not above any to come.
func (j *Journal) NextID() uint64 {
	j.idMu.Lock()
	defer j.idMu.Unlock()
	return j.nextID
}
