package gitwt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// untrackedIdent starts the untracked cache. Git discards one from another place.
func untrackedIdent(top string) []byte {
	ident := "Location " + top + ", system Linux\x00"
	return append(appendVarint(nil, len(ident)), ident...)
}

// RelocateIndex keeps the untracked cache of the index in dir, which no git is
// using, good for the same files at another top. Without that the first status
// there would list every directory. An index that it cannot follow stays as it is.
func (r *Repo) RelocateIndex(dir, top string) error {
	name := filepath.Join(dir, "index")
	info, err := os.Stat(name)
	if err != nil {
		return nil //nolint:nilerr // git does without an index
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	entries, list := splitIndex(data, r.newHash().Size())
	i := slices.IndexFunc(list, func(e extension) bool { return e.signature == "UNTR" })
	if i < 0 {
		return nil
	}
	_, rest, found := bytes.Cut(list[i].data, []byte(", system Linux\x00"))
	if !found {
		return nil
	}
	list[i].data = append(untrackedIdent(top), rest...)
	err = writeWithChecksum(name+".new", appendExtensions(slices.Clip(entries), list, r.newHash()), r.newHash())
	// Git's check for racy entries reads the index's time.
	if err = errors.Join(err, os.Chtimes(name+".new", info.ModTime(), info.ModTime())); err != nil {
		return errors.Join(err, os.Remove(name+".new"))
	}
	return os.Rename(name+".new", name)
}

// splitIndex returns an index's header and entries, and its extensions but the
// last, which must be the one that says where they start.
func splitIndex(data []byte, hashSize int) (entries []byte, list []extension) {
	end := len(data) - hashSize - (12 + hashSize)
	if end < 0 || string(data[end:end+4]) != "EOIE" {
		return nil, nil
	}
	start := int(binary.BigEndian.Uint32(data[end+8:]))
	for at := start; at != end; {
		if at+8 > end {
			return nil, nil
		}
		next := at + 8 + int(binary.BigEndian.Uint32(data[at+4:]))
		if next > end {
			return nil, nil
		}
		list, at = append(list, extension{string(data[at : at+4]), data[at+8 : next]}), next
	}
	return data[:start], list
}
