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
		kind := kindOf(mode)
		if !validName(name, kind) || seen[name] {
			return nil, fmt.Errorf("it has the invalid or repeated path %q, which git too refuses to check out", name)
		}
		seen[name] = true
		entries = append(entries, manifest.Entry{Name: name, Kind: kind, OID: rest[:oidSize]})
		data = rest[oidSize:]
	}
	return entries, nil
}

// validName follows git's verify_path with core.protectNTFS, which is on by
// default on every system.
func validName(name string, kind manifest.Kind) bool {
	if name == "" || name == "." || name == ".." || len(name) > 255 || strings.Contains(name, "/") {
		return false
	}
	for part := range strings.SplitSeq(name, `\`) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.TrimRight(part, ". ")
		if strings.EqualFold(part, ".git") || strings.EqualFold(part, "git~1") || kind == manifest.Symlink && strings.EqualFold(part, ".gitmodules") {
			return false
		}
	}
	return true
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
