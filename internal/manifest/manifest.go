// Package manifest describes what a checkout of a commit would hold: names,
// kinds, sizes and where the bytes are, without the bytes.
//
// A manifest is a tree of immutable directories. Each is stored once, under a
// key, and shared by every commit and sandbox that has it. Entries are numbered
// in preorder, and each directory knows how many lie below it, so an entry's
// number and the entry can be found from one another without any table. Those
// numbers are the inode numbers of a sandbox's base files.
package manifest

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/wtfs-dev/wtfs/internal/varint"
)

// A Kind is the type of an entry.
type Kind uint8

// The kinds of entry.
const (
	File Kind = iota
	Executable
	Symlink
	Directory
	Submodule // a directory on disk, and one entry in its parent's index
	GitFile   // a ".git" file, whose text each view makes for itself
	PlainLink // a symlink to git and a file on disk, as under core.symlinks=false
)

// IsDir reports whether entries of this kind have a Dir.
func (k Kind) IsDir() bool { return k == Directory || k == Submodule }

// A Key names a stored Dir. It is a tree's raw object id when the Dir shows
// that tree as it is, and otherwise a hash of the Dir.
type Key string

// An Entry is one name in a Dir.
type Entry struct {
	Name string
	Kind Kind

	// Skipped marks what a sparse checkout has in its index and not on disk.
	Skipped bool

	// OID is the raw id of the object that git has under this name. Git has
	// none for a GitFile, so there it is the builder's to use.
	OID string

	// Size is a file's size on disk, and for a directory the number of
	// entries below it at any depth.
	Size int64

	// Source is empty when OID says it all. Otherwise it is a directory's Key,
	// a GitFile's path below the git dir, or a note from whoever built the
	// manifest to whoever reads the file.
	Source string

	offset uint32 // preorder number, counted from the Dir's own
}

// Offset returns the entry's number less its directory's.
func (e *Entry) Offset() uint64 { return uint64(e.offset) }

// Key returns the key of a directory entry's Dir.
func (e *Entry) Key() Key { return Key(cmp.Or(e.Source, e.OID)) }

// A Dir is an immutable directory, in git's order.
type Dir struct {
	Key     Key
	Entries []Entry
	Skipped []Entry // not among Entries, and not counted
	Count   int64   // entries at any depth
	Subdirs uint32  // direct ones

	store    *Store
	children []atomic.Pointer[Dir] // by entry, filled on demand; nil if Subdirs is 0
}

func newDir(s *Store, key Key, entries []Entry) *Dir {
	d := &Dir{Key: key, store: s}
	for _, e := range entries {
		if e.Skipped {
			d.Skipped = append(d.Skipped, e)
		}
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Skipped })
	d.Entries = entries
	for i := range entries {
		e := &entries[i]
		d.Count++
		e.offset = uint32(d.Count)
		if e.Kind.IsDir() {
			d.Count += e.Size
			d.Subdirs++
		}
	}
	if d.Subdirs > 0 {
		d.children = make([]atomic.Pointer[Dir], len(entries))
	}
	return d
}

// Child returns the Dir of entry i, which must be a directory.
func (d *Dir) Child(i int) (*Dir, error) {
	if child := d.children[i].Load(); child != nil {
		return child, nil
	}
	child, err := d.store.Load(d.Entries[i].Key())
	if err == nil {
		d.children[i].Store(child)
	}
	return child, err
}

// All returns a copy of Entries and Skipped together, in git's order.
func (d *Dir) All() []Entry {
	all := slices.Concat(d.Entries, d.Skipped)
	if len(d.Skipped) > 0 {
		sortEntries(all)
	}
	return all
}

// Open returns the Dir of one of d's directories, skipped or not.
func (d *Dir) Open(e *Entry) (*Dir, error) {
	if i, found := d.Find(e.Name); found && !e.Skipped {
		return d.Child(i)
	}
	return d.store.Load(e.Key())
}

// Find returns the index of the entry called name.
func (d *Dir) Find(name string) (int, bool) {
	for _, kind := range [...]Kind{File, Directory} {
		want := Entry{Name: name, Kind: kind}
		i := sort.Search(len(d.Entries), func(i int) bool { return compare(&d.Entries[i], &want) >= 0 })
		if i < len(d.Entries) && d.Entries[i].Name == name {
			return i, true
		}
	}
	return 0, false
}

// A Place is where an entry is in a manifest.
type Place struct {
	Dir    *Dir
	Index  int
	Parent uint64 // Dir's number, counted from the root's
}

// Entry returns the entry at p.
func (p Place) Entry() *Entry { return &p.Dir.Entries[p.Index] }

// Locate finds the entry whose number is offset more than d's. The offset must
// be from 1 to d.Count.
func (d *Dir) Locate(offset uint64) (p Place, err error) {
	for {
		i := sort.Search(len(d.Entries), func(i int) bool { return d.Entries[i].Offset() > offset }) - 1
		at := d.Entries[i].Offset()
		if at == offset {
			p.Dir, p.Index = d, i
			return p, nil
		}
		if d, err = d.Child(i); err != nil {
			return p, err
		}
		offset -= at
		p.Parent += at
	}
}

// compare is git's order of tree entries: a directory sorts as its name and a slash.
func compare(a, b *Entry) int {
	n := min(len(a.Name), len(b.Name))
	if c := strings.Compare(a.Name[:n], b.Name[:n]); c != 0 {
		return c
	}
	return cmp.Compare(a.sortByte(n), b.sortByte(n))
}

func (e *Entry) sortByte(i int) byte {
	switch {
	case i < len(e.Name):
		return e.Name[i]
	case e.Kind == Directory:
		return '/'
	}
	return 0
}

func sortEntries(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int { return compare(&a, &b) })
}

// skippedBit is stored with an entry's kind.
const skippedBit = 0x40

func encode(entries []Entry) []byte {
	w := make(varint.Writer, 0, 48*len(entries)+8)
	w.Uints(uint64(len(entries)))
	for i := range entries {
		e := &entries[i]
		kind := uint64(e.Kind)
		if e.Skipped {
			kind |= skippedBit
		}
		w.Uints(kind, uint64(e.Size))
		w.String(e.Name)
		w.String(e.OID)
		w.String(e.Source)
	}
	return w
}

func decode(data string) ([]Entry, error) {
	r := varint.NewReader(data)
	entries := make([]Entry, r.Count())
	for i := range entries {
		kind, size := r.Uint(), int64(r.Uint())
		if kind&^skippedBit > uint64(PlainLink) || size < 0 {
			return nil, errDamaged
		}
		entries[i] = Entry{Kind: Kind(kind &^ skippedBit), Skipped: kind&skippedBit != 0, Size: size, Name: r.String(), OID: r.String(), Source: r.String()}
	}
	if !r.Done() {
		return nil, errDamaged
	}
	return entries, nil
}

var errDamaged = errors.New("damaged manifest")
