package manifest

import (
	"slices"
	"testing"
)

func FuzzDecode(f *testing.F) {
	f.Add(encode(nil))
	f.Add(encode([]Entry{{Name: "a", Kind: Directory, OID: "id", Size: 3, Source: "key"}, {Name: "b", Kind: PlainLink, Skipped: true}}))
	f.Add([]byte("\x01\x09\x00\x00\x00\x00"))
	f.Add([]byte("\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := decode(string(data))
		if err != nil {
			return
		}
		if again, err := decode(string(encode(entries))); err != nil || !slices.Equal(again, entries) {
			t.Fatalf("%+v came back as %+v (%v)", entries, again, err)
		}
		if slices.ContainsFunc(entries, func(e Entry) bool { return e.Kind > PlainLink || e.Size < 0 }) {
			t.Fatalf("accepted %+v", entries)
		}
		if d := newDir(nil, "", entries); len(d.All()) != len(entries) {
			t.Fatalf("%d entries became %d", len(entries), len(d.All()))
		}
	})
}
