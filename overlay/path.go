package overlay

import (
	"errors"
	"slices"
	"strings"
	"syscall"
)

// path returns the path of a name from the root, and whether the root leads to
// it. The path is empty if the journal cannot be read, or if it is too long for
// any system call: spelling those out would make a deep tree's cost quadratic.
func (t *Tree) path(l Link) (path string, reachable bool) {
	var buf [16]string
	names := append(buf[:0], l.Name)
	for length := len(l.Name); l.Parent != Root; length += 1 + len(l.Name) {
		n, err := t.node(l.Parent)
		if err != nil || length >= syscall.PathMax {
			return "", true
		}
		if len(n.Links) == 0 {
			return "", false
		}
		l = n.Links[0]
		names = append(names, l.Name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/"), true
}

// Path returns the path from the root of name in the directory id, or with an
// empty name that of id itself. It is empty if there is none.
func (t *Tree) Path(id NodeID, name string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := Link{Parent: id, Name: name}
	if name == "" {
		n, err := t.node(id)
		if err != nil || len(n.Links) == 0 {
			return ""
		}
		l = n.Links[0]
	}
	path, _ := t.path(l)
	return path
}

// Resolve returns the node at a slash-separated path below dir, following no symlink.
func (t *Tree) Resolve(dir NodeID, path string) (Attr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.resolve(dir, path)
	if err != nil {
		return Attr{}, err
	}
	return n.attr(), nil
}

func (t *Tree) resolve(dir NodeID, path string) (*node, error) {
	n, err := t.node(dir)
	for name := range strings.SplitSeq(path, "/") {
		if err == nil && name != "" && name != "." {
			n, err = t.lookup(Link{Parent: n.ID, Name: name})
		}
	}
	return n, err
}

// Files returns the paths of up to limit files below the directory at a path
// that ends in a slash.
func (t *Tree) Files(dir string, limit int) (paths []string) {
	a, err := t.Resolve(Root, dir)
	if err != nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.walk(a.ID, dir, func(path string, n *node) bool { // those that can be read will do
		if !n.isDir() {
			paths = append(paths, path)
		}
		return len(paths) < limit
	})
	return paths
}

// walk visits all that is below a directory, until visit returns false.
func (t *Tree) walk(id NodeID, prefix string, visit func(path string, n *node) bool) error {
	if err := t.walkDir(id, prefix, visit); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

func (t *Tree) walkDir(id NodeID, prefix string, visit func(string, *node) bool) error {
	d, err := t.dir(id)
	if err != nil {
		return err
	}
	for e := range d.after(0) {
		n, err := t.child(d, e)
		if err != nil {
			return err
		}
		if !visit(prefix+e.Name, n) {
			return errEnough
		}
		if n.isDir() {
			if err := t.walkDir(n.ID, prefix+e.Name+"/", visit); err != nil {
				return err
			}
		}
	}
	return nil
}
