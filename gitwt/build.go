package gitwt

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// The limits on a commit's tree. A few objects that name each other many times
// can describe more files than any disk holds.
const (
	MaxEntries = 10_000_000
	MaxDepth   = 2048
)

// A builder makes the manifest of a tree as git stores it. It reads only the
// trees that no earlier manifest has, a level at a time.
type builder struct {
	objects *objects
	store   *manifest.Store
	writer  *manifest.Writer

	unbuilt map[string][]manifest.Entry // by raw tree id
	built   map[string]*manifest.Dir
}

func buildManifest(o *objects, store *manifest.Store, w *manifest.Writer, commit OID) (*manifest.Dir, error) {
	tree, err := o.treeOf(commit)
	if err != nil {
		return nil, err
	}
	root := tree.raw()
	b := &builder{objects: o, store: store, writer: w, unbuilt: map[string][]manifest.Entry{}, built: map[string]*manifest.Dir{}}
	blobs, err := b.readTrees(root)
	if err != nil {
		return nil, err
	}
	if err := b.readSizes(blobs); err != nil {
		return nil, err
	}
	return b.build(root)
}

// readTrees returns the entries whose sizes are wanted.
func (b *builder) readTrees(root string) (blobs []*manifest.Entry, err error) {
	level := []string{root}
	for depth := 0; len(level) > 0; depth++ {
		if depth > MaxDepth {
			return nil, fmt.Errorf("its directories nest deeper than the limit of %d", MaxDepth)
		}
		if level, err = b.unknown(level); err != nil {
			return nil, err
		}
		if err := b.readLevel(level); err != nil {
			return nil, err
		}
		var next []string
		for _, oid := range level {
			for i := range b.unbuilt[oid] {
				if e := &b.unbuilt[oid][i]; e.Kind == manifest.Directory {
					next = append(next, e.OID)
				} else if e.Kind != manifest.Submodule {
					blobs = append(blobs, e)
				}
			}
		}
		if level = next; len(blobs) > MaxEntries {
			return nil, errTooManyEntries
		}
	}
	return blobs, nil
}

var errTooManyEntries = fmt.Errorf("it has more than the limit of %d files and directories", MaxEntries)

// unknown returns, once each, the trees that are neither stored nor read.
func (b *builder) unknown(trees []string) (unknown []string, err error) {
	for _, oid := range trees {
		if _, read := b.unbuilt[oid]; read || b.built[oid] != nil {
			continue
		}
		switch d, err := b.store.Load(manifest.Key(oid)); {
		case errors.Is(err, manifest.ErrUnknown):
			b.unbuilt[oid], unknown = nil, append(unknown, oid)
		case err != nil:
			return nil, err
		default:
			b.built[oid] = d
		}
	}
	return unknown, nil
}

func (b *builder) readLevel(trees []string) error {
	names := make([]string, len(trees))
	for i, oid := range trees {
		names[i] = string(fromRaw(oid))
	}
	return b.objects.git.each("contents", names, func(i int, o object, r io.Reader) error {
		if o.kind != "tree" {
			return fmt.Errorf("object %s is a %s, not a tree", names[i], o.kind)
		}
		data := make([]byte, o.size)
		_, err := io.ReadFull(r, data)
		if err == nil {
			b.unbuilt[trees[i]], err = parseTree(string(data), len(trees[i]))
		}
		return err
	})
}

func (b *builder) readSizes(blobs []*manifest.Entry) error {
	parts := slices.Collect(slices.Chunk(blobs, max(2000, len(blobs)/min(runtime.NumCPU(), 8)+1)))
	errs := make([]error, len(parts))
	var wg sync.WaitGroup
	for p, part := range parts {
		wg.Go(func() {
			names := make([]string, len(part))
			for i, e := range part {
				names[i] = string(fromRaw(e.OID))
			}
			errs[p] = b.objects.git.each("info", names, func(i int, o object, _ io.Reader) error {
				part[i].Size = o.size
				return nil
			})
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (b *builder) build(oid string) (*manifest.Dir, error) {
	if d := b.built[oid]; d != nil {
		return d, nil
	}
	entries := b.unbuilt[oid]
	for i := range entries {
		switch e := &entries[i]; e.Kind {
		case manifest.Directory:
			child, err := b.build(e.OID)
			if err != nil {
				return nil, err
			}
			e.Size = child.Count
		case manifest.Submodule:
			empty, err := b.writer.Put("", nil)
			if err != nil {
				return nil, err
			}
			e.Source = string(empty.Key)
		}
	}
	// Git checks out files, and only the directories that lead to them.
	entries = slices.DeleteFunc(entries, func(e manifest.Entry) bool { return e.Kind == manifest.Directory && e.Size == 0 })
	total := int64(len(entries))
	for _, e := range entries {
		if e.Kind == manifest.Directory {
			total += e.Size
		}
	}
	if total > MaxEntries {
		return nil, errTooManyEntries
	}
	d, err := b.writer.Put(manifest.Key(oid), entries)
	b.built[oid] = d
	delete(b.unbuilt, oid)
	return d, err
}
