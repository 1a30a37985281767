package journal

import (
	"encoding/binary"
	"fmt"
)

// A Content names a content file, or with Node 0 all that a layer holds.
type Content struct {
	Layer LayerID
	Node  NodeID
}

func (c Content) doomKey() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{prefixDoom}, uint64(c.Layer)), uint64(c.Node))
}

// Doom adds to b the record that c is to be deleted. Contents are deleted only
// on such a record, never because nothing seems to point at them: a damaged
// journal must not cost anybody's files.
func (b *Batch) Doom(c Content) { b.put(c.doomKey(), []byte{}) }

// Buried adds to b the record that c has been deleted.
func (b *Batch) Buried(c Content) { b.delete(c.doomKey()) }

// Doomed lists the contents that are to be deleted.
func (j *Journal) Doomed() (doomed []Content, err error) {
	err = j.scan([]byte{prefixDoom}, func(key, _ []byte) error {
		if len(key) != 16 {
			return fmt.Errorf("%w: doom key %x", errCorrupt, key)
		}
		doomed = append(doomed, Content{LayerID(binary.BigEndian.Uint64(key)), NodeID(binary.BigEndian.Uint64(key[8:]))})
		return nil
	})
	return doomed, err
}
