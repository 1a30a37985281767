package gitwt

import (
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// A draft is a directory whose entries are still being changed.
type draft struct {
	stored   *manifest.Dir
	entries  []manifest.Entry // nil if stored is what it comes to
	children map[int]*draft   // by entry
	recipe   *manifest.Recipe // under which to note the result, if any
}

func newDraft(d *manifest.Dir) *draft {
	return &draft{stored: d, entries: d.All(), children: map[int]*draft{}}
}

// finish stores a draft and all below it.
func (j *job) finish(x *draft) (*manifest.Dir, error) {
	d, err := j.store(x)
	if err != nil {
		return nil, err
	}
	return d, j.writer.Flush()
}

func (j *job) store(x *draft) (d *manifest.Dir, err error) {
	for i, below := range x.children {
		child, err := j.store(below)
		if err != nil {
			return nil, err
		}
		point(&x.entries[i], child)
	}
	if d = x.stored; x.entries != nil && !slices.Equal(x.entries, d.All()) {
		if d, err = j.writer.Put("", x.entries); err != nil {
			return nil, err
		}
	}
	if x.recipe != nil {
		err = j.writer.Note(*x.recipe, d)
	}
	return d, err
}

// regularFile returns the file at a path below d, checked out or not, or nil.
func regularFile(d *manifest.Dir, path string) *manifest.Entry {
	name, rest, deeper := strings.Cut(path, "/")
	var e *manifest.Entry
	if i, found := d.Find(name); found {
		e = &d.Entries[i]
	} else if i := slices.IndexFunc(d.Skipped, func(e manifest.Entry) bool { return e.Name == name }); i >= 0 {
		e = &d.Skipped[i]
	} else {
		return nil
	}
	if deeper && e.Kind == manifest.Directory {
		if child, err := d.Open(e); err == nil {
			return regularFile(child, rest)
		}
	}
	if deeper || !isRegular(e.Kind) {
		return nil
	}
	return e
}

func isRegular(kind manifest.Kind) bool { return kind == manifest.File || kind == manifest.Executable }

// descend adds to x, which it makes if need be, the drafts that change returns
// for d's directories and submodules.
func (j *job) descend(d *manifest.Dir, x *draft, change func(*manifest.Entry, *manifest.Dir) (*draft, error)) (*draft, error) {
	if d.Subdirs == 0 {
		return x, nil
	}
	entries := d.Entries
	if len(d.Skipped) > 0 {
		entries = d.All()
	}
	for i := range entries {
		e := &entries[i]
		if !e.Kind.IsDir() || e.Skipped {
			continue
		}
		child, err := d.Open(e)
		if err != nil {
			return nil, err
		}
		below, err := change(e, child)
		if err != nil {
			return nil, err
		}
		if below != nil && x == nil {
			x = newDraft(d)
		}
		if below != nil {
			x.children[i] = below
		}
	}
	return x, nil
}

// point makes a directory's entry lead to d.
func point(e *manifest.Entry, d *manifest.Dir) {
	if e.Size, e.Source = d.Count, string(d.Key); e.Source == e.OID {
		e.Source = ""
	}
}
