package overlay

import (
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
)

// A NodeID is a node's inode number.
type NodeID = journal.NodeID

// A Link is a name in a directory.
type Link = journal.Link

const (
	// Root is the top directory. A base entry's id is its directory's id plus
	// its offset in the manifest.
	Root NodeID = 1

	// Staging is a directory that no path leads to. Files are gathered in it
	// so that they can later be moved into any tree, whatever its base.
	Staging NodeID = journal.FirstID - 1

	// orphanage is the directory whose entries list the orphans.
	orphanage NodeID = 0
)

// A Base is the checkout that a Tree starts from.
type Base struct {
	Root  *manifest.Dir
	Files BaseFiles

	UID, GID uint32
	Umask    uint32
	Time     time.Time // of every base node

	// Mtimes, if not nil, has for each id a modification time in Unix
	// nanoseconds, or 0 for Time.
	Mtimes []int64
}

// BaseFiles reads the bytes of a base's files and symlinks.
type BaseFiles interface {
	// ReadAt fills p from offset off. The range lies within e.Size.
	ReadAt(e *manifest.Entry, p []byte, off int64) error
}

// stat returns the attributes of an unchanged base entry with the given id.
func (b *Base) stat(id NodeID, e *manifest.Entry) journal.Node {
	n := journal.Node{
		ID: id, UID: b.UID, GID: b.GID, Nlink: 1, Size: e.Size, Data: journal.DataBase,
		Atime: b.Time, Mtime: b.Mtime(id), Ctime: b.Time,
	}
	switch e.Kind {
	case manifest.Directory, manifest.Submodule:
		n.Mode, n.Size, n.Data = syscall.S_IFDIR|0o777&^b.Umask, DirSize, journal.DataNone
	case manifest.Symlink:
		n.Mode = syscall.S_IFLNK | 0o777
	case manifest.Executable:
		n.Mode = syscall.S_IFREG | 0o777&^b.Umask
	default:
		n.Mode = syscall.S_IFREG | 0o666&^b.Umask
	}
	return n
}

// Mtime returns the modification time of an unchanged base node.
func (b *Base) Mtime(id NodeID) time.Time {
	if id < NodeID(len(b.Mtimes)) && b.Mtimes[id] != 0 {
		return time.Unix(0, b.Mtimes[id])
	}
	return b.Time
}

// DirSize is the size that every directory reports.
const DirSize = 4096

// A baseRef is a base entry and, if it is a directory, its contents.
type baseRef struct {
	entry  *manifest.Entry
	dir    *manifest.Dir
	parent NodeID
}

var (
	rootEntry = manifest.Entry{Kind: manifest.Directory}
	noEntries = new(manifest.Dir)
)

// locate returns the base entry with the given id; entry is nil if there is none.
func (b *Base) locate(id NodeID) (baseRef, error) {
	switch {
	case id == Root:
		return baseRef{entry: &rootEntry, dir: b.Root}, nil
	case id == Staging:
		return baseRef{entry: &rootEntry, dir: noEntries}, nil
	case id < Root || id > Root+NodeID(b.Root.Count):
		return baseRef{}, nil
	}
	place, err := b.Root.Locate(uint64(id - Root))
	if err != nil {
		return baseRef{}, err
	}
	return baseChild(Root+NodeID(place.Parent), place.Dir, place.Index)
}

func baseChild(parent NodeID, d *manifest.Dir, i int) (ref baseRef, err error) {
	ref = baseRef{entry: &d.Entries[i], parent: parent}
	if ref.entry.Kind.IsDir() {
		ref.dir, err = d.Child(i)
	}
	return ref, err
}

func (b *Base) node(id NodeID, ref baseRef) *node {
	n := &node{Node: b.stat(id, ref.entry), base: ref.entry}
	if ref.parent != 0 {
		n.Links = []Link{{Parent: ref.parent, Name: ref.entry.Name}}
	}
	if ref.dir != nil {
		n.Nlink = 2 + ref.dir.Subdirs
	}
	return n
}
