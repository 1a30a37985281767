package gitwt

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// Checkouts describes what checking out a commit would write, and reads those
// files, without writing any but those that git converts.
//
// A manifest is made in steps, each of which shares what it leaves alone: the
// tree as git stores it (build.go), less what a sparse checkout skips
// (sparse.go), with files converted (derive.go) and submodules filled in
// (submodule.go).
type Checkouts struct {
	repo      *Repo
	manifests *manifest.Store
	cache     blobCache
	converted convertedFiles
	scratch   string
	room      func(bytes int64) error

	// building makes many requests for one new commit wait for the first.
	building [64]sync.Mutex

	// These spare starting git to learn what cannot change.
	attributeFiles   memo[string, reach]          // by raw blob id
	moduleNames      memo[OID, map[string]string] // by the id of a .gitmodules
	systemAttributes func() string

	stores memo[string, *objects] // by git dir, from the common dir; "" is the repository's own
}

// NewCheckouts returns the checkouts of r. They keep files in dir, and ask room
// before they take disk space.
func NewCheckouts(r *Repo, manifests *manifest.Store, dir string, room func(bytes int64) error) *Checkouts {
	c := &Checkouts{
		repo: r, manifests: manifests, room: room,
		cache:     blobCache{dir: dir, room: room, extents: map[string]*extent{}},
		converted: convertedFiles{filepath.Join(dir, "converted")}, scratch: filepath.Join(dir, "converting"),
		systemAttributes: sync.OnceValue(systemAttributesFile),
	}
	_ = os.RemoveAll(c.scratch) // what a killed daemon left only takes space
	return c
}

// A job is the making of one repository's part of a manifest.
type job struct {
	*Checkouts
	Request
	objects *objects
	writer  *manifest.Writer

	// For a submodule: where the user has its git dir, from the common dir, and
	// where a sandbox has, from its own.
	module, gitSubdir string
}

func (c *Checkouts) newJob(req Request, module, gitSubdir string) (*job, error) {
	o, err := c.objectsOf(module)
	return &job{Checkouts: c, Request: req, objects: o, writer: c.manifests.NewWriter(), module: module, gitSubdir: gitSubdir}, err
}

func (c *Checkouts) objectsOf(module string) (*objects, error) {
	return c.stores.get(module, func() (*objects, error) {
		if module == "" {
			return newObjects(c.repo), nil
		}
		r, err := openModule(c.repo.Path(module))
		if err != nil {
			return nil, err
		}
		return newObjects(r), nil
	})
}

// Manifest returns the checkout that req asks for, with its .git file.
func (c *Checkouts) Manifest(req Request) (*manifest.Dir, error) {
	lock := &c.building[int(digest(string(req.Commit))[0])%len(c.building)]
	lock.Lock()
	defer lock.Unlock()
	j, err := c.newJob(req, "", "")
	if err != nil {
		return nil, err
	}
	root, err := j.checkout()
	if err != nil {
		return nil, fmt.Errorf("check out commit %s: %w", req.Commit.Short(), err)
	}
	return root, nil
}

func (j *job) tree() (OID, error) { return j.objects.treeOf(j.replaced.of(j.Commit)) }

func (j *job) checkout() (*manifest.Dir, error) {
	tree, err := j.tree()
	if err != nil {
		return nil, err
	}
	root, err := j.selectFrom(tree)
	if err != nil {
		return nil, err
	}
	if root, err = j.derive(root); err != nil {
		return nil, err
	}
	if root, err = j.fillSubmodules(root); err != nil {
		return nil, err
	}
	from := provenance{j.module, tree}
	root, err = j.writer.Put("", append(root.All(), manifest.Entry{Name: ".git", Kind: manifest.GitFile, OID: from.encode(), Source: j.gitSubdir}))
	if err != nil {
		return nil, err
	}
	if root.Count > MaxEntries {
		return nil, errTooManyEntries
	}
	return root, j.writer.Flush()
}

// Populate fills the future admin dir of a new worktree for the checkout in x.
func (c *Checkouts) Populate(dir string, x *Index, req Request) error {
	j, err := c.newJob(req, "", "")
	if err != nil {
		return err
	}
	if err := j.inheritSettings(dir); err != nil {
		return err
	}
	return j.populate(dir, x)
}

func (j *job) populate(admin string, x *Index) error {
	from, _ := provenanceOf(x.Root)
	x.Tree = from.tree
	if err := j.objects.repo.writeIndex(filepath.Join(admin, j.gitSubdir, "index"), x, j.Config); err != nil {
		return err
	}
	return j.populateSubmodules(admin, x)
}

// Retain forgets all but the given manifests, and what only the others needed.
// The caller sees to it that none is being built, or is yet to be recorded.
func (c *Checkouts) Retain(roots []manifest.Key) error {
	files, commits := map[string]bool{}, map[OID]bool{}
	err := c.manifests.Retain(roots, func(d *manifest.Dir) {
		for i := range d.Entries {
			if e := &d.Entries[i]; e.Kind == manifest.Submodule {
				commits[fromRaw(e.OID)] = true
			} else if e.Kind != manifest.Directory && e.Kind != manifest.GitFile {
				files[sourceOf(e).converted] = true
			}
		}
	})
	if err != nil {
		return err
	}
	return errors.Join(c.converted.retain(files), c.retainSubmodulePins(commits))
}

// ReadAt fills p from offset off of a file in one of the manifests.
func (c *Checkouts) ReadAt(e *manifest.Entry, p []byte, off int64) error {
	if err := c.readAt(e, p, off); err != nil {
		return fmt.Errorf("read %q: %w", e.Name, err)
	}
	return nil
}

func (c *Checkouts) readAt(e *manifest.Entry, p []byte, off int64) error {
	from := sourceOf(e)
	if from.converted != "" {
		return c.converted.readAt(from.converted, p, off)
	}
	o, err := c.objectsOf(from.module)
	if err != nil {
		return err
	}
	return c.cache.readAt(e.OID, e.Size, func(use func(io.Reader) error) error { return o.readBlob(e.OID, e.Size, use) }, p, off)
}

// Shed gives back the disk space that only saves time.
func (c *Checkouts) Shed() { c.cache.clear() }

// Close stops the processes that c has started.
func (c *Checkouts) Close() {
	for _, o := range c.stores.known.Range {
		o.(*objects).close()
	}
	c.cache.clear()
}

// A memo keeps the first answer for each key. It is safe for concurrent use.
type memo[K comparable, V any] struct{ known sync.Map }

func (m *memo[K, V]) get(key K, find func() (V, error)) (V, error) {
	if known, ok := m.known.Load(key); ok {
		return known.(V), nil
	}
	value, err := find()
	if err != nil {
		return value, err
	}
	known, _ := m.known.LoadOrStore(key, value)
	return known.(V), nil
}
