package gitwt

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// An OID is an object id in hexadecimal.
type OID string

func (o OID) raw() string {
	b, _ := hex.DecodeString(string(o)) // git printed it
	return string(b)
}

func fromRaw(raw string) OID { return OID(hex.EncodeToString([]byte(raw))) }

// Short abbreviates o for a person.
func (o OID) Short() string { return string(o[:min(len(o), 10)]) }

// Valid reports whether o is a whole object id, and not the null one.
func (o OID) Valid() bool {
	return (len(o) == 40 || len(o) == 64) && strings.Trim(string(o), "0123456789abcdef") == "" && strings.Trim(string(o), "0") != ""
}

// kindsOf returns the type of each of some objects that git can read.
func (r *Repo) kindsOf(ids []OID) (map[OID]string, error) {
	var input strings.Builder
	for _, id := range ids {
		input.WriteString(string(id) + "\n")
	}
	out, err := r.Input(input.String()).Output("cat-file", "--batch-check")
	kinds := map[OID]string{}
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) == 3 { // the id, the type and the size, or the id and "missing"
			kinds[OID(f[0])] = f[1]
		}
	}
	return kinds, err
}

func (r *Repo) newHash() hash.Hash {
	if r.ObjectFormat == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

// BlobHash returns the hash whose sum is e.OID if it is given the bytes of e's blob.
func BlobHash(e *manifest.Entry) hash.Hash {
	if len(e.OID) == sha256.Size {
		return startBlob(sha256.New(), e.Size)
	}
	return startBlob(sha1.New(), e.Size)
}

func startBlob(h hash.Hash, size int64) hash.Hash {
	h.Write(fmt.Appendf(nil, "blob %d\x00", size))
	return h
}
