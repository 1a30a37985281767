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
