package varint_test

import (
	"math"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/varint"
)

type record struct {
	first uint64
	text  string
	last  uint64
}

func (r record) encode() string {
	var w varint.Writer
	w.Uints(r.first)
	w.String(r.text)
	w.Uints(r.last)
	return string(w)
}

func decode(data string) (record, bool) {
	r := varint.NewReader(data)
	got := record{r.Uint(), r.String(), r.Uint()}
	return got, r.Done()
}

func FuzzOnlyTheWholeRecordIsRead(f *testing.F) {
	f.Add(uint64(0), "", uint64(0))
	f.Add(uint64(math.MaxUint64), "\x00\xff", uint64(128))
	f.Fuzz(func(t *testing.T, first uint64, text string, last uint64) {
		want := record{first, text, last}
		data := want.encode()
		if got, ok := decode(data); got != want || !ok {
			t.Errorf("got %v and %v, want %v", got, ok, want)
		}
		for n := range len(data) {
			if _, ok := decode(data[:n]); ok {
				t.Errorf("accepted %d bytes of %q", n, data)
			}
		}
		if _, ok := decode(data + "\x00"); ok {
			t.Errorf("accepted a byte after %q", data)
		}
	})
}

func FuzzAnyBytesAreSafeToRead(f *testing.F) {
	for _, seed := range []string{"", "\x80", "\x01\x01a\x02", "\x01\x7fa", "\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02\x00\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		if got, ok := decode(data); ok && len(got.encode()) > len(data) {
			t.Errorf("%q gave %v, which it is too short to hold", data, got)
		} else if !ok && got.last != 0 && len(got.encode()) >= len(data) {
			t.Errorf("%q is malformed, yet gave %v", data, got)
		}
		if r := varint.NewReader(data); r.Count() > len(data) {
			t.Errorf("%q gave a count above its length", data)
		}
	})
}
