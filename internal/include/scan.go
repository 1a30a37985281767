package include

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

// An entry is a file or directory in the snapshot's index. Once it has been
// imported it does not change, and later indexes share it.
type entry struct {
	Name     string
	Stamp    stamp
	ID       overlay.NodeID // 0 if the snapshot does not have it
	Children []*entry       // by name

	Whole    bool // a directory that is included itself, not only for what it leads to
	Unsteady bool
	Denied   bool // it could not be read
}

func (e *entry) child(name string) *entry {
	if e == nil {
		return nil
	}
	if i, ok := slices.BinarySearchFunc(e.Children, name, func(c *entry, name string) int { return strings.Compare(c.Name, name) }); ok {
		return e.Children[i]
	}
	return nil
}

// childAt is child for a name that is most likely at index i.
func (e *entry) childAt(i int, name string) *entry {
	if e != nil && i < len(e.Children) && e.Children[i].Name == name {
		return e.Children[i]
	}
	return e.child(name)
}

// walk visits e and all that is below it. The path is in names.
func (e *entry) walk(names []string, visit func(names []string, e *entry)) {
	visit(names, e)
	for _, child := range e.Children {
		child.walk(append(names, child.Name), visit)
	}
}

// A scanner finds how a checkout differs from an index. For what is unchanged it
// returns the old entry itself.
type scanner struct {
	*crew
	sandboxes unix.Stat_t // of the directory that they are mounted in
}

// scan returns nil if there is no such name. A nil selection takes everything.
func (s *scanner) scan(parent dirFD, name string, old *entry, want *selection) *entry {
	st, err := parent.stat(name)
	if err != nil {
		return s.failed(name, old, err)
	}
	var only []*selection
	if want != nil {
		only = want.children
	}
	now := stampOf(&st)
	switch {
	case now.isDir() && st.Ino == s.sandboxes.Ino && st.Dev == s.sandboxes.Dev:
		return passOver(name, old, false)
	case now.isDir():
		return s.scanDir(parent, name, now, old, only)
	case only != nil:
		return nil
	case now.kind() != unix.S_IFREG && now.kind() != unix.S_IFLNK:
		return passOver(name, old, false)
	case old != nil && old.Stamp == now && !old.Unsteady:
		return old
	}
	return &entry{Name: name, Stamp: now}
}

// passOver returns the entry of a name that is left out, and looked at again next time.
func passOver(name string, old *entry, denied bool) *entry {
	if old != nil && old.Stamp == (stamp{}) && old.Denied == denied {
		return old
	}
	return &entry{Name: name, Denied: denied}
}

func (s *scanner) failed(name string, old *entry, err error) *entry {
	if errors.Is(err, unix.EACCES) {
		return passOver(name, old, true)
	}
	if !vanished(err) {
		s.fail(fmt.Errorf("read %q: %w", name, err))
	}
	return nil
}

func (s *scanner) scanDir(parent dirFD, name string, now stamp, old *entry, only []*selection) *entry {
	dir, err := parent.subdir(name)
	if err != nil {
		return s.failed(name, old, err)
	}
	defer dir.close()
	e := &entry{Name: name, Stamp: now, Whole: only == nil}
	same := old != nil && old.Whole == e.Whole && !old.Unsteady
	switch {
	case only != nil:
		// Sources come and go in such a directory, and its times with them.
		same = same && old.Stamp.Mode == now.Mode
		e.Children = s.scanAll(dir, old, len(only), func(i int) (string, *selection) { return only[i].name, only[i] })
	case same && old.Stamp == now:
		e.Children = s.scanAll(dir, old, len(old.Children), func(i int) (string, *selection) { return old.Children[i].Name, nil })
	default:
		same = false
		now.settle()
		names, err := dir.names()
		if err != nil {
			return s.failed(name, old, err)
		}
		if isWorktree(dir, names) {
			return passOver(name, old, false)
		}
		slices.Sort(names)
		e.Children = s.scanAll(dir, old, len(names), func(i int) (string, *selection) { return names[i], nil })
	}
	if same && slices.Equal(e.Children, old.Children) {
		return old
	}
	return e
}

func (s *scanner) scanAll(dir dirFD, old *entry, n int, nth func(int) (string, *selection)) []*entry {
	children := make([]*entry, n)
	s.each(n, func(i int) {
		name, want := nth(i)
		children[i] = s.scan(dir, name, old.childAt(i, name), want)
	})
	return slices.DeleteFunc(children, func(e *entry) bool { return e == nil })
}

// isWorktree reports whether a directory's .git file points at a git dir by its
// full path. Git, run in a copy, would change the original's index and branch.
func isWorktree(dir dirFD, names []string) bool {
	if !slices.Contains(names, ".git") {
		return false
	}
	f, err := dir.open(".git")
	if err != nil {
		return false
	}
	defer f.Close()
	const pointer = "gitdir: /"
	start, _ := io.ReadAll(io.LimitReader(f, int64(len(pointer)))) // a directory has none
	return string(start) == pointer
}
