package gitwt

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// Checkouts describes what checking out a commit would write, and reads those
// files, without writing any.
type Checkouts struct {
	repo      *Repo
	objects   *objects
	manifests *manifest.Store
	cache     blobCache

	// building makes many requests for one new commit wait for the first.
	building sync.Mutex
}

// NewCheckouts returns the checkouts of r. They keep files in dir, and ask room
// before they take disk space.
func NewCheckouts(r *Repo, manifests *manifest.Store, dir string, room func(bytes int64) error) *Checkouts {
	return &Checkouts{
		repo: r, objects: newObjects(r), manifests: manifests,
		cache: blobCache{dir: dir, room: room, extents: map[string]*extent{}},
	}
}

// A Request asks for the checkout of a commit.
type Request struct {
	Commit   OID
	Config   Config
	GitDir   string    // of the worktree that the user asked from
	Progress io.Writer // for lines about long work
}

// Manifest returns the checkout that req asks for, with its .git file.
func (c *Checkouts) Manifest(req Request) (*manifest.Dir, error) {
	c.building.Lock()
	defer c.building.Unlock()
	w := c.manifests.NewWriter()
	root, err := buildManifest(c.objects, c.manifests, w, req.Commit)
	if err != nil {
		return nil, fmt.Errorf("read commit %s: %w", req.Commit.Short(), err)
	}
	root, err = w.Put("", append(slices.Clone(root.Entries), manifest.Entry{Name: ".git", Kind: manifest.GitFile}))
	if err != nil {
		return nil, err
	}
	return root, w.Flush()
}

// Populate fills the future admin dir of a new worktree for the checkout in x.
func (c *Checkouts) Populate(dir string, x *Index, req Request) error {
	tree, err := c.objects.treeOf(req.Commit)
	if err != nil {
		return err
	}
	x.Tree = tree
	return c.repo.writeIndex(filepath.Join(dir, "index"), x, req.Config)
}

// Retain forgets all but the given manifests. The caller sees to it that none
// is being built, or is yet to be recorded.
func (c *Checkouts) Retain(roots []manifest.Key) error { return c.manifests.Retain(roots) }

// ReadAt fills p from offset off of a file in one of the manifests.
func (c *Checkouts) ReadAt(e *manifest.Entry, p []byte, off int64) error {
	source := func(use func(io.Reader) error) error { return c.objects.readBlob(e.OID, e.Size, use) }
	if err := c.cache.readAt(e.OID, e.Size, source, p, off); err != nil {
		return fmt.Errorf("read %q: %w", e.Name, err)
	}
	return nil
}

// Shed gives back the disk space that only saves time.
func (c *Checkouts) Shed() { c.cache.clear() }

// Close stops the processes that c has started.
func (c *Checkouts) Close() {
	c.objects.close()
	c.cache.clear()
}
