package gitwt

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// The limits on a commit's tree. A few objects that name each other many times
// can describe more files than any disk holds.
const (
	MaxEntries = 10_000_000
	MaxDepth   = 2048
)

// The limits on single objects. The first is the kernel's.
const (
	maxLinkSize = 4095
	maxTreeSize = 512 << 20
)

// A builder makes the manifest of a tree as git stores it. It reads only the
// trees that no earlier manifest has, a level at a time.
type builder struct {
	*job
	salt string // sets apart the keys of manifests that do not show trees as they are

	unbuilt map[string][]manifest.Entry // by raw tree id
	built   map[string]*manifest.Dir
}

// buildTree returns the manifest of a tree. An outline has no sizes, and needs no blob.
func (j *job) buildTree(tree OID, outline bool) (*manifest.Dir, error) {
	b := &builder{job: j, unbuilt: map[string][]manifest.Entry{}, built: map[string]*manifest.Dir{}}
	if outline || j.replaced.trees != "" {
		b.salt = fmt.Sprint(outline, j.replaced.trees)
	}
	blobs, err := b.readTrees(tree.raw())
	if err == nil && !outline {
		err = j.readSizes(blobs)
	}
	if err != nil {
		return nil, err
	}
	root, err := b.build(tree.raw(), 0)
	if err != nil {
		return nil, err
	}
	return root, j.writer.Flush()
}

func (b *builder) key(oid string) manifest.Key {
	if b.salt == "" {
		return manifest.Key(oid)
	}
	sum := digest(b.salt, oid)
	return manifest.Key("t" + string(sum[:]))
}

// readTrees returns the entries whose sizes are wanted.
func (b *builder) readTrees(root string) (blobs []*manifest.Entry, err error) {
	level := []string{root}
	for depth := 0; len(level) > 0; depth++ {
		if depth > MaxDepth {
			return nil, errTooDeep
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

var (
	errTooManyEntries = fmt.Errorf("it has more than the limit of %d files and directories", MaxEntries)
	errTooDeep        = fmt.Errorf("its directories nest deeper than the limit of %d", MaxDepth)
)

// unknown returns, once each, the trees that are neither stored nor read.
func (b *builder) unknown(trees []string) (unknown []string, err error) {
	for _, oid := range trees {
		if _, read := b.unbuilt[oid]; read || b.built[oid] != nil {
			continue
		}
		switch d, err := b.manifests.Load(b.key(oid)); {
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
		names[i] = string(b.replaced.of(fromRaw(oid)))
	}
	if err := b.fetchMissing(names); err != nil {
		return err
	}
	return b.objects.git.each("contents", names, func(i int, o object, r io.Reader) error {
		if o.kind != "tree" {
			return fmt.Errorf("object %s is a %s, not a tree", names[i], o.kind)
		}
		if o.size > maxTreeSize {
			return fmt.Errorf("tree %s is larger than the limit of %d MiB", names[i], maxTreeSize>>20)
		}
		data := make([]byte, o.size)
		_, err := io.ReadFull(r, data)
		if err == nil {
			b.unbuilt[trees[i]], err = parseTree(string(data), len(trees[i]))
		}
		return err
	})
}

func (j *job) readSizes(blobs []*manifest.Entry) error {
	names := make([]string, len(blobs))
	for i, e := range blobs {
		names[i] = string(fromRaw(e.OID))
	}
	if err := j.fetchMissing(names); err != nil {
		return err
	}
	var g errgroup.Group
	share := max(2000, len(blobs)/min(runtime.NumCPU(), 8)+1)
	for start := 0; start < len(blobs); start += share {
		g.Go(func() error {
			return j.objects.git.each("info", names[start:min(start+share, len(names))], func(i int, o object, _ io.Reader) error {
				e := blobs[start+i]
				if e.Size = o.size; o.kind != "blob" {
					return fmt.Errorf("the file %q is a %s, not a blob", e.Name, o.kind)
				}
				if e.Kind == manifest.Symlink && e.Size > maxLinkSize {
					return fmt.Errorf("the symlink %q is longer than the limit of %d bytes", e.Name, maxLinkSize)
				}
				return nil
			})
		})
	}
	return g.Wait()
}

func (b *builder) build(oid string, depth int) (*manifest.Dir, error) {
	if d := b.built[oid]; d != nil {
		return d, nil
	}
	if depth > MaxDepth { // a replaced tree can contain itself
		return nil, errTooDeep
	}
	entries := b.unbuilt[oid]
	for i := range entries {
		switch e := &entries[i]; e.Kind {
		case manifest.Directory:
			child, err := b.build(e.OID, depth+1)
			if err != nil {
				return nil, err
			}
			point(e, child)
		case manifest.Submodule:
			empty, err := b.writer.Put("", nil)
			if err != nil {
				return nil, err
			}
			point(e, empty)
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
	d, err := b.writer.Put(b.key(oid), entries)
	b.built[oid] = d
	delete(b.unbuilt, oid)
	return d, err
}
