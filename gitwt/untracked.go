package gitwt

import (
	"cmp"
	"os"
	"slices"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// untrackedWriter builds the untracked-cache extension of a checkout with no
// untracked file. Git checks each id of an ignore file in it against the file,
// so a wrong one costs a scan and never hides anything.
type untrackedWriter struct {
	*Index
	dirs, stats, ignoreIDs []byte
	hasIgnore              []bool // by directory
}

func (r *Repo) untrackedCache(x *Index, config Config) ([]byte, error) {
	w := &untrackedWriter{Index: x}
	if err := w.dir(x.Root, x.RootIno, &manifest.Entry{Kind: manifest.Directory}); err != nil {
		return nil, err
	}
	flags := uint32(6) // DIR_SHOW_OTHER_DIRECTORIES | DIR_HIDE_EMPTY_DIRECTORIES
	if config.Get("status.showuntrackedfiles") == "all" {
		flags = 0
	}
	out := untrackedIdent(x.Top)
	out = appendUint32s(append(out, make([]byte, 2*36)...), flags) // git does not use the two stats
	out = append(out, r.ignoreFileID(r.Path("info", "exclude"))...)
	out = append(out, r.ignoreFileID(excludesFile(config))...)
	out = append(appendVarint(append(out, ".gitignore\x00"...), len(w.hasIgnore)), w.dirs...)
	out = appendBitmap(out, slices.Repeat([]bool{true}, len(w.hasIgnore))) // valid
	out = appendBitmap(appendBitmap(out, nil), w.hasIgnore)
	return append(append(append(out, w.stats...), w.ignoreIDs...), 0), nil
}

func (w *untrackedWriter) dir(d *manifest.Dir, ino uint64, self *manifest.Entry) error {
	var subdirs []int
	for i := range d.Entries {
		if d.Entries[i].Kind == manifest.Directory {
			subdirs = append(subdirs, i)
		}
	}
	slices.SortFunc(subdirs, func(a, b int) int { return cmp.Compare(d.Entries[a].Name, d.Entries[b].Name) })

	w.dirs = append(append(appendVarint(append(w.dirs, 0), len(subdirs)), self.Name...), 0)
	st := w.Stat(ino, self)
	w.stats = appendUint32s(appendTimes(w.stats, st), 0, uint32(ino), st.UID, st.GID, uint32(w.DirSize))
	i, found := d.Find(".gitignore")
	found = found && !d.Entries[i].Kind.IsDir() && d.Entries[i].Kind != manifest.Symlink
	if w.hasIgnore = append(w.hasIgnore, found); found {
		w.ignoreIDs = append(w.ignoreIDs, cmp.Or(sourceOf(&d.Entries[i]).ignoreID, d.Entries[i].OID)...)
	}
	for _, i := range subdirs {
		child, err := d.Child(i)
		if err != nil {
			return err
		}
		if err := w.dir(child, ino+d.Entries[i].Offset(), &d.Entries[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repo) ignoreFileID(name string) []byte {
	data, err := os.ReadFile(name)
	if err != nil {
		return make([]byte, r.newHash().Size())
	}
	return r.ignoreID(data)
}

// ignoreID hashes an ignore file as git's add_patterns does with one that is
// untracked, or that 'git add' might convert: as a blob, with a newline added
// unless it is empty.
func (r *Repo) ignoreID(data []byte) []byte {
	if len(data) > 0 {
		data = append(slices.Clip(data), '\n')
	}
	h := startBlob(r.newHash(), int64(len(data)))
	h.Write(data)
	return h.Sum(nil)
}
