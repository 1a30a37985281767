package include

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// File names the patterns at the top of a checkout.
const File = ".worktreeinclude"

// maxPatterns is git's own limit on an ignore file, from version 2.46.
const maxPatterns = 100 << 20

// A selection is a tree of names. One without children stands for all below it.
type selection struct {
	name     string
	children []*selection // by name
}

func (s *selection) whole() bool { return len(s.children) == 0 }

// selectionOf returns the tree of some paths, which may end in a slash.
func selectionOf(paths []string) *selection {
	root := new(selection)
	slices.Sort(paths) // all that is below a directory comes together
	for _, path := range paths {
		at, rest, more := root, path, true
		for more && rest != "" {
			var name string
			name, rest, more = strings.Cut(rest, "/")
			if n := len(at.children); n == 0 || at.children[n-1].name != name {
				at.children = append(at.children, &selection{name: name})
			}
			at = at.children[len(at.children)-1]
		}
	}
	root.sort()
	return root
}

// sort puts "a" before "a.b", which as the path "a/" came after it.
func (s *selection) sort() {
	slices.SortStableFunc(s.children, func(a, b *selection) int { return strings.Compare(a.name, b.name) })
	for _, child := range s.children {
		child.sort()
	}
}

// intersect returns what two lists of children have in common.
func intersect(a, b []*selection) (both []*selection) {
	for len(a) > 0 && len(b) > 0 {
		switch x, y := a[0], b[0]; {
		case x.name < y.name:
			a = a[1:]
			continue
		case x.name > y.name:
			b = b[1:]
			continue
		case x.whole():
			both = append(both, y)
		case y.whole():
			both = append(both, x)
		default:
			if below := intersect(x.children, y.children); len(below) > 0 {
				both = append(both, &selection{x.name, below})
			}
		}
		a, b = a[1:], b[1:]
	}
	return both
}

// included asks git what is both ignored and matched in the checkout at top.
func (s *Snapshots) included(top string) ([]*selection, error) {
	patterns, err := readPatterns(filepath.Join(top, File))
	if err != nil {
		return nil, fmt.Errorf("%w; make it a readable text file of gitignore patterns, or remove it", err)
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	decoded := filepath.Join(s.Dir, "patterns")
	if have, err := os.ReadFile(decoded); err != nil || !bytes.Equal(have, patterns) {
		if err := os.WriteFile(decoded, patterns, 0o600); err != nil {
			return nil, err
		}
	}
	ignored, matched, err := gitwt.Untracked(top, decoded)
	if err != nil {
		return nil, err
	}
	return intersect(selectionOf(ignored).children, selectionOf(matched).children), nil
}

// readPatterns converts UTF-16, as PowerShell writes it, and lines that end in CR
// alone. Git would match nothing, silently.
func readPatterns(name string) ([]byte, error) {
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxPatterns {
		return nil, fmt.Errorf("%s is not a regular file of at most 100 MiB", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	patterns, err := io.ReadAll(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	if err == nil && bytes.IndexByte(patterns, 0) >= 0 {
		err = fmt.Errorf("%s has NUL bytes, so it is not UTF-8", name)
	}
	if bytes.IndexByte(patterns, '\n') < 0 {
		patterns = bytes.ReplaceAll(patterns, []byte("\r"), []byte("\n"))
	}
	return patterns, err
}
