package include

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

// A Mirror makes some paths in a tree what they are in a checkout.
type Mirror struct {
	Tree *overlay.Tree
	Top  string
	// KeepTimes gives files the checkout's mtimes. Otherwise they are dated now.
	KeepTimes bool

	// Op has all that was changed, for the kernel to forget.
	Op overlay.Op

	listed map[string]bool // true for a directory that is wanted whole
}

// Copy mirrors files below dir, and the whole of each directory whose path ends in a slash.
func (m *Mirror) Copy(dir string, paths []string) error {
	top, err := openTop(m.Top)
	if err != nil {
		return err
	}
	defer top.close()
	m.Op.UID, m.Op.GID = m.Tree.Base().UID, m.Tree.Base().GID
	defer func() { m.Op.Bytes = nil }()
	var leaves []string
	m.listed = map[string]bool{}
	for _, name := range paths {
		leaf, whole := path.Join(dir, name), strings.HasSuffix(name, "/")
		m.listed[leaf], leaves = whole || m.listed[leaf], append(leaves, leaf)
	}
	return m.mirrorAll(site{top, overlay.Root, ""}, selectionOf(leaves).children, false)
}

func (m *Mirror) mirrorAll(in site, names []*selection, whole bool) error {
	for _, want := range names {
		if err := m.mirror(in, want, whole); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) mirror(in site, want *selection, whole bool) error {
	name, link := path.Join(in.path, want.name), overlay.Link{Parent: in.id, Name: want.name}
	st, err := in.fd.stat(want.name)
	if err != nil && !vanished(err) {
		return fmt.Errorf("copy %q: %w", name, err)
	}
	isRepository, listed := m.listed[name]
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR && (whole || isRepository || !want.whole()):
		return m.mirrorDir(in, want, &st, whole || isRepository)
	case !listed && !whole: // a directory's place has been taken by nothing, or by an ignored file
		err = m.remove(link)
	default:
		if err = m.remove(link); err == nil {
			err = m.copy(in, link, &st)
		}
	}
	if err != nil && !vanished(err) {
		return fmt.Errorf("copy %q: %w", name, err)
	}
	return nil
}

func (m *Mirror) mirrorDir(in site, want *selection, st *unix.Stat_t, whole bool) error {
	dir := site{path: path.Join(in.path, want.name)}
	var err error
	if dir.fd, err = in.fd.subdir(want.name); err != nil {
		return fmt.Errorf("copy %q: %w", dir.path, err)
	}
	defer dir.fd.close()
	children := want.children
	if whole {
		names, err := dir.fd.names()
		if err != nil || isWorktree(dir.fd, names) {
			return err
		}
		children = selectionOf(names).children
	}
	link := overlay.Link{Parent: in.id, Name: want.name}
	if have, err := m.Tree.Resolve(in.id, want.name); err == nil && have.Mode&unix.S_IFMT == unix.S_IFDIR {
		dir.id = have.ID
	} else if err := m.remove(link); err != nil {
		return err
	} else if dir.id, err = m.create(link, overlay.Spec{Mode: st.Mode}); err != nil {
		return err
	}
	return m.mirrorAll(dir, children, whole)
}

// remove deletes whatever has a name, if anything does. A submodule keeps its .git file.
func (m *Mirror) remove(link overlay.Link) error {
	have, err := m.Tree.Resolve(link.Parent, link.Name)
	if errors.Is(err, unix.ENOENT) || err == nil && have.GitFile {
		return nil
	} else if err != nil {
		return err
	}
	isDir := have.Mode&unix.S_IFMT == unix.S_IFDIR
	var names []string
	if isDir {
		err = m.Tree.List(have.ID, 0, func(name string, _ uint64, _ overlay.Attr) bool {
			names = append(names, name)
			return true
		})
	}
	for _, name := range names {
		if err == nil && name != "." && name != ".." {
			err = m.remove(overlay.Link{Parent: have.ID, Name: name})
		}
	}
	if err == nil {
		err = m.Tree.Remove(&m.Op, link, isDir)
	}
	if errors.Is(err, unix.ENOTEMPTY) {
		return nil
	}
	return err
}

func (m *Mirror) create(link overlay.Link, spec overlay.Spec) (id overlay.NodeID, err error) {
	m.Op.Born = func(a overlay.Attr) { id = a.ID }
	err = m.Tree.Create(&m.Op, link, spec)
	return id, err
}

func (m *Mirror) copy(in site, link overlay.Link, st *unix.Stat_t) (err error) {
	n := nodeOf(0, st)
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		if n.Target, err = in.fd.readlink(link.Name); err == nil {
			n.ID, err = m.create(link, overlay.Spec{Mode: n.Mode, Target: n.Target})
		}
	case unix.S_IFREG:
		n.ID, n.Mtime, err = m.copyFile(in, link, n.Mode)
	default:
		return nil
	}
	if err != nil || !m.KeepTimes {
		return err
	}
	return m.Tree.SetAttrs(&m.Op, n.ID, overlay.Attrs{Mtime: &n.Mtime})
}

func (m *Mirror) copyFile(in site, link overlay.Link, mode uint32) (id overlay.NodeID, mtime time.Time, err error) {
	f, err := in.fd.open(link.Name)
	if err != nil {
		return 0, mtime, err
	}
	defer f.Close()
	if id, err = m.create(link, overlay.Spec{Mode: mode}); err != nil {
		return 0, mtime, err
	}
	st, steady, err := readSteady(f, func(size int64) error { return m.write(id, f, size) })
	if !steady {
		return id, time.Now(), err
	}
	return id, time.Unix(st.Mtim.Unix()), err
}

func (m *Mirror) write(id overlay.NodeID, from *os.File, size int64) error {
	buf := make([]byte, min(size, 1<<20))
	for off := int64(0); off < size; off += int64(len(buf)) {
		n, err := from.ReadAt(buf, off)
		if err == nil || errors.Is(err, io.EOF) {
			err = m.Tree.Write(&m.Op, id, buf[:n], off, false)
		}
		if err != nil {
			return err
		}
	}
	return m.Tree.SetAttrs(&m.Op, id, overlay.Attrs{Size: &size})
}
