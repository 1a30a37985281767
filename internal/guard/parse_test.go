package guard

import (
	"maps"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/gitwt"
)

const someID = "0123456789abcdef0123456789abcdef01234567"

// An agent writes these files, and what is read from them goes to git as arguments.
func FuzzPackedRefs(f *testing.F) {
	f.Add("# pack-refs with: peeled\n" + someID + " refs/tags/v1\n^" + someID + "\n")
	f.Add(someID + " refs/heads/../../config\n" + someID + " HEAD\n" + someID + " refs/a\x00b")
	f.Fuzz(func(t *testing.T, text string) {
		refs := parsePackedRefs(text)
		for ref, id := range refs {
			if !strings.HasPrefix(string(ref), "refs/") || strings.Contains(string(ref), "..") || strings.ContainsAny(string(ref)+string(id), "\x00\n ") {
				t.Errorf("accepted %q at %q", ref, id)
			}
		}
		if again := parsePackedRefs(formatPackedRefs(refs)); !maps.Equal(again, refs) {
			t.Errorf("%v was written and read back as %v", refs, again)
		}
	})
}

func FuzzHead(f *testing.F) {
	for _, seed := range []string{"ref: refs/heads/main\n", someID + "\n", "ref: --upload-pack=x", "ref: refs/a\nref: refs/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		head, ok := gitwt.ParseHead(text)
		if !ok {
			return
		}
		if again, _ := gitwt.ParseHead(head.File()); again != head || strings.Count(head.File(), "\n") != 1 || strings.Contains(head.File(), " -") {
			t.Errorf("%q was read as %+v", text, head)
		}
	})
}
