package gitwt

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// parseTree returns the entries of a tree object, without sizes.
func parseTree(data string, oidSize int) ([]manifest.Entry, error) {
	var entries []manifest.Entry
	seen := map[string]bool{}
	for data != "" {
		header, rest, ok := strings.Cut(data, "\x00")
		modeText, name, _ := strings.Cut(header, " ")
		mode, err := strconv.ParseUint(modeText, 8, 32)
		if !ok || err != nil || len(rest) < oidSize {
			return nil, errors.New("malformed tree")
		}
		if !validName(name) || seen[name] {
			return nil, fmt.Errorf("it has the invalid or repeated path %q, which git too refuses to check out", name)
		}
		seen[name] = true
		entries = append(entries, manifest.Entry{Name: name, Kind: kindOf(mode), OID: rest[:oidSize]})
		data = rest[oidSize:]
	}
	return entries, nil
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.EqualFold(name, ".git") && !strings.Contains(name, "/") && len(name) <= 255
}

// kindOf follows git's canon_mode.
func kindOf(mode uint64) manifest.Kind {
	switch mode & 0o170000 {
	case 0o100000:
		if mode&0o100 != 0 {
			return manifest.Executable
		}
		return manifest.File
	case 0o120000:
		return manifest.Symlink
	case 0o040000:
		return manifest.Directory
	}
	return manifest.Submodule
}

// modeOf is the mode of an entry in the index.
func modeOf(kind manifest.Kind) uint32 {
	switch kind {
	case manifest.Executable:
		return 0o100755
	case manifest.Symlink, manifest.PlainLink:
		return 0o120000
	case manifest.Submodule:
		return 0o160000
	}
	return 0o100644
}
