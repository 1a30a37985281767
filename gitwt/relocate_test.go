package gitwt

import (
	"bytes"
	"crypto/sha1"
	"slices"
	"testing"
)

func FuzzSplitIndex(f *testing.F) {
	index := appendExtensions([]byte("DIRC entries"), []extension{{"TREE", nil}, {"UNTR", []byte("cache")}}, sha1.New())
	if _, list := splitIndex(append(index, make([]byte, sha1.Size)...), sha1.Size); len(list) != 2 {
		f.Fatalf("read back %d extensions of 2", len(list))
	}
	f.Add(append(index, make([]byte, sha1.Size)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, list := splitIndex(data, sha1.Size)
		again := appendExtensions(slices.Clone(entries), list, sha1.New())
		if list != nil && !bytes.HasPrefix(data, again[:len(again)-8-sha1.Size]) {
			t.Errorf("%q was put together again as %q", data, again)
		}
	})
}
