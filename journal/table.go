package journal

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
)

// The first byte of every key.
const (
	prefixMeta  = '!'
	prefixBlob  = 'b'
	prefixDoom  = 'd'
	prefixLayer = 'l'
	prefixTable = 't'
)

// A Table holds records of one type by key. They are stored as gob, which
// keeps any bytes in a string and tolerates added and removed fields; renaming
// a field changes the on-disk format.
type Table[T any] string

func (t Table[T]) key(key string) []byte {
	return fmt.Appendf(nil, "%c%s/%s", prefixTable, string(t), key)
}

// Put adds the storing of a record to b.
func (t Table[T]) Put(b *Batch, key string, record T) {
	var buf bytes.Buffer
	if err := gob.NewEncoder(&buf).Encode(record); err != nil {
		panic(fmt.Sprintf("journal: table %s has a type that gob cannot encode: %v", string(t), err))
	}
	b.put(t.key(key), buf.Bytes())
}

// Delete adds the removal of a record to b.
func (t Table[T]) Delete(b *Batch, key string) { b.delete(t.key(key)) }

// DeleteAll removes the records whose keys start with prefix, not atomically.
func (t Table[T]) DeleteAll(j *Journal, prefix string) error { return j.deleteAll(t.key(prefix)) }

// Get returns a record and whether it exists.
func (t Table[T]) Get(j *Journal, key string) (record T, found bool, err error) {
	found, err = j.get(t.key(key), func(value []byte) error { return t.decode(key, value, &record) })
	return record, found, err
}

// Each visits the records whose keys start with prefix, in key order.
func (t Table[T]) Each(j *Journal, prefix string, visit func(key string, record T) error) error {
	return j.scan(t.key(prefix), func(rest, value []byte) error {
		var record T
		key := prefix + string(rest)
		if err := t.decode(key, value, &record); err != nil {
			return err
		}
		return visit(key, record)
	})
}

func (t Table[T]) decode(key string, value []byte, record *T) error {
	if err := gob.NewDecoder(bytes.NewReader(value)).Decode(record); err != nil {
		return fmt.Errorf("%w: %s/%s: %w", errCorrupt, string(t), key, err)
	}
	return nil
}

// Blobs are immutable values of any size, stored in chunks. Chunk 0 is written
// last and deleted first, so a blob is whole or absent.
const blobChunk = 256 << 10

func blobKey(name string, chunk int) []byte {
	key := append([]byte{prefixBlob, byte(len(name))}, name...)
	return binary.BigEndian.AppendUint32(key, uint32(chunk))
}

// PutBlob adds a blob to b, committing b whenever it fills up.
func (j *Journal) PutBlob(b *Batch, name string, data []byte) error {
	for chunk := len(data) / blobChunk; chunk >= 0; chunk-- {
		part := data[chunk*blobChunk : min(len(data), (chunk+1)*blobChunk)]
		b.put(blobKey(name, chunk), append([]byte{}, part...))
		if err := j.CommitIfFull(b); err != nil {
			return err
		}
	}
	return nil
}

// Blob returns a blob and whether it exists.
func (j *Journal) Blob(name string) (data []byte, found bool, err error) {
	for chunk := 0; len(data) == chunk*blobChunk; chunk++ {
		found, err := j.get(blobKey(name, chunk), func(value []byte) error {
			data = append(data, value...)
			return nil
		})
		if !found || err != nil {
			return nil, false, err
		}
	}
	return data, true, nil
}

// RetainBlobs deletes every blob that keep rejects.
func (j *Journal) RetainBlobs(keep func(name string) bool) error {
	return j.deleteWhere([]byte{prefixBlob}, func(key []byte) bool { return !keep(string(key[1 : len(key)-4])) })
}
