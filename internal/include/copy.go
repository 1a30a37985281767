package include

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// longAgo dates a copy that may be half written, so that no build takes it for
// current. Some tools take 0 to mean that a file does not exist.
var longAgo = time.Unix(1, 0)

// A copier imports the difference between two indexes, and completes the new one.
type copier struct {
	*crew
	into      *overlay.Importer
	top       string
	forgotten atomic.Int64
}

// A site is a directory, in the checkout and in the snapshot.
type site struct {
	fd   dirFD
	id   overlay.NodeID
	path string // from the top
}

func (c *copier) update(in site, old, e *entry) {
	link := overlay.Link{Parent: in.id, Name: e.Name}
	if old != nil && old.ID != 0 && (!old.Stamp.isDir() || !e.Stamp.isDir()) {
		c.remove(link, old)
		old = nil
	}
	var err error
	switch e.Stamp.kind() {
	case unix.S_IFDIR:
		err = c.updateDir(in, link, old, e)
	case unix.S_IFREG:
		err = c.copyFile(in, link, e)
	case unix.S_IFLNK:
		err = c.copySymlink(in, link, e)
	}
	if err != nil {
		c.fail(fmt.Errorf("copy %q: %w", filepath.Join(in.path, e.Name), err))
	}
}

func (c *copier) remove(link overlay.Link, old *entry) {
	c.fail(c.into.Unlink(link))
	old.walk(nil, func(_ []string, e *entry) {
		if e.ID != 0 {
			c.forgotten.Add(1)
			c.fail(c.into.Forget(e.ID))
		}
	})
}

// missed notes that e could not be opened, and returns any error that must stop the copy.
func (e *entry) missed(err error) error {
	e.ID, e.Children, e.Denied = 0, nil, errors.Is(err, unix.EACCES)
	if e.Unsteady = !e.Denied; e.Denied || vanished(err) {
		return nil
	}
	return err
}

func (c *copier) updateDir(in site, link overlay.Link, old, e *entry) error {
	fd, err := in.fd.subdir(e.Name)
	var st unix.Stat_t
	if err == nil {
		defer fd.close()
		err = unix.Fstat(int(fd), &st)
	}
	if err != nil {
		if old != nil && old.ID != 0 {
			c.remove(link, old)
		}
		return e.missed(err)
	}
	if old != nil && old.ID != 0 {
		e.ID = old.ID
	} else if e.ID, err = c.into.NewID(); err != nil {
		return err
	}
	// Its time is that of the names that the scan saw.
	st.Mtim = unix.NsecToTimespec(e.Stamp.Mtime)
	return c.fill(site{fd, e.ID, filepath.Join(in.path, e.Name)}, nodeOf(e.ID, &st, link), old, e)
}

// fill updates a directory's entries, and records it as n.
func (c *copier) fill(dir site, n journal.Node, old, e *entry) error {
	if old != nil {
		for i, was := range old.Children {
			if was.ID != 0 && e.childAt(i, was.Name) == nil {
				c.remove(overlay.Link{Parent: dir.id, Name: was.Name}, was)
			}
		}
	}
	c.each(len(e.Children), func(i int) {
		if child, was := e.Children[i], old.childAt(i, e.Children[i].Name); child != was {
			c.update(dir, was, child)
		}
	})
	n.Size, n.Nlink = overlay.DirSize, 2
	for _, child := range e.Children {
		if child.ID != 0 && child.Stamp.isDir() {
			n.Nlink++
		}
	}
	return c.into.Put(n)
}

func (c *copier) copyFile(in site, link overlay.Link, e *entry) error {
	f, err := in.fd.open(e.Name)
	if err != nil {
		return e.missed(err)
	}
	defer f.Close()
	if e.ID, err = c.into.NewID(); err != nil {
		return err
	}
	st, steady, err := readSteady(f, func(size int64) error { return c.into.Copy(e.ID, f, size) })
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		return e.missed(err)
	} else if err != nil {
		return err
	}
	n := nodeOf(e.ID, &st, link)
	if e.Stamp, e.Unsteady = stampOf(&st), !steady; e.Unsteady {
		n.Mtime = longAgo
	}
	return c.into.Put(n)
}

func (c *copier) copySymlink(in site, link overlay.Link, e *entry) error {
	e.Stamp.settle()
	target, err := in.fd.readlink(e.Name)
	st, failed := in.fd.stat(e.Name)
	if failed != nil || stampOf(&st) != e.Stamp {
		return e.missed(unix.ENOENT)
	}
	if err == nil {
		e.ID, err = c.into.NewID()
	}
	if err != nil {
		return err
	}
	n := nodeOf(e.ID, &st, link)
	n.Target = retarget(c.top, in.path, target)
	n.Size = int64(len(n.Target))
	return c.into.Put(n)
}

// retarget makes a symlink in dir relative if it leads into the checkout by its
// full path. Otherwise a write through it would change the checkout's file.
func retarget(top, dir, target string) string {
	if strings.HasPrefix(target+"/", top+"/") {
		if relative, err := filepath.Rel(filepath.Join(top, dir), target); err == nil {
			return relative
		}
	}
	return target
}

var owner = uint32(os.Geteuid())

// nodeOf returns the record of a copy. It keeps the group, for whom the mode was chosen.
func nodeOf(id overlay.NodeID, st *unix.Stat_t, links ...overlay.Link) journal.Node {
	mtime := time.Unix(st.Mtim.Unix())
	n := journal.Node{
		ID: id, Mode: st.Mode, UID: owner, GID: st.Gid, Nlink: 1, Size: st.Size,
		Atime: mtime, Mtime: mtime, Ctime: time.Unix(st.Ctim.Unix()), Links: links,
	}
	if st.Uid != owner {
		n.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return n
}
