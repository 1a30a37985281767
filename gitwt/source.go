package gitwt

import (
	"crypto/sha256"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/varint"
)

// A source is what a file's manifest.Entry.Source says.
type source struct {
	module    string // whose objects have the blob
	converted string // the file's name among the converted ones, if it is not the blob
	ignoreID  string // of a .gitignore, if the untracked cache does not go by the blob's
}

func sourceOf(e *manifest.Entry) source {
	r := varint.NewReader(e.Source)
	return source{r.String(), r.String(), r.String()}
}

func (s source) encode() string {
	if s == (source{}) {
		return ""
	}
	return pack(s.module, s.converted, s.ignoreID)
}

// A provenance is what a checkout was made from. It is kept as the OID of its .git file.
type provenance struct {
	module string
	tree   OID
}

// provenanceOf also returns the .git file, or nil if root has none.
func provenanceOf(root *manifest.Dir) (provenance, *manifest.Entry) {
	i, found := root.Find(".git")
	if !found {
		return provenance{}, nil
	}
	r := varint.NewReader(root.Entries[i].OID)
	return provenance{r.String(), OID(r.String())}, &root.Entries[i]
}

func (p provenance) encode() string { return pack(p.module, string(p.tree)) }

func pack(parts ...string) string {
	var w varint.Writer
	for _, part := range parts {
		w.String(part)
	}
	return string(w)
}

// digest hashes a list of strings so that no other list gives the same.
func digest(parts ...string) manifest.Recipe { return sha256.Sum256([]byte(pack(parts...))) }
