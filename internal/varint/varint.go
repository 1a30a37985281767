// Package varint reads and writes records made of unsigned varints and
// length-prefixed strings. It serves the records that are too hot for gob.
package varint

import "encoding/binary"

// A Writer is a record being built.
type Writer []byte

// Uints appends numbers.
func (w *Writer) Uints(values ...uint64) {
	for _, v := range values {
		*w = binary.AppendUvarint(*w, v)
	}
}

// String appends s with its length.
func (w *Writer) String(s string) {
	w.Uints(uint64(len(s)))
	*w = append(*w, s...)
}

// A Reader takes a record apart. After malformed input it returns zero values,
// so a caller checks once, with Done.
type Reader struct {
	rest string
	bad  bool
}

// NewReader reads record. The strings that it returns share record's memory.
func NewReader(record string) Reader { return Reader{rest: record} }

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	var buf [binary.MaxVarintLen64]byte
	v, n := binary.Uvarint(buf[:copy(buf[:], r.rest)])
	if n <= 0 {
		*r = Reader{bad: true}
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Count reads the number of items that follow, each at least a byte long.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		*r = Reader{bad: true}
		return 0
	}
	return int(n)
}

// String reads a string.
func (r *Reader) String() string {
	n := r.Count()
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

// Done reports whether the record was well formed and has been read to its end.
func (r *Reader) Done() bool { return !r.bad && r.rest == "" }
