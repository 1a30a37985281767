package gitwt

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

const (
	// smallBlob is the largest blob that is ever held whole in memory.
	smallBlob = 1 << 20

	// go-git loads every pack index, at about four times its size.
	maxGoGitIndexes = 8 << 20
)

// objects reads a repository's objects: small blobs in this process, with
// go-git, and the rest with git. Git is also the authority whenever go-git does
// not find something, which it cannot in alternates, promisor remotes, or
// packs made since it looked.
//
// Replace refs are ignored here, so that an id always gives the same bytes.
type objects struct {
	repo *Repo
	git  catFiles

	mu      sync.Mutex // go-git is not safe for concurrent use
	goGit   *filesystem.ObjectStorage
	checked bool // goGit has been opened, or found unsuitable
}

func newObjects(r *Repo) *objects {
	return &objects{repo: r, git: catFiles{git: r.With("--no-replace-objects")}}
}

func (o *objects) treeOf(commit OID) (tree OID, err error) {
	err = o.git.each("contents", []string{string(commit)}, func(_ int, _ object, r io.Reader) error {
		_, err := fmt.Fscanf(r, "tree %s\n", &tree)
		return err
	})
	return tree, err
}

// readBlob passes a blob of a known size to use.
func (o *objects) readBlob(rawOID string, size int64, use func(io.Reader) error) error {
	if size <= smallBlob && o.readWithGoGit(rawOID, size, use) {
		return nil
	}
	read := func() error {
		return o.git.each("contents", []string{string(fromRaw(rawOID))}, func(_ int, got object, r io.Reader) error {
			if got.kind != "blob" || got.size != size {
				return fmt.Errorf("object %s is a %s of %d bytes, not a blob of %d", fromRaw(rawOID), got.kind, got.size, size)
			}
			return use(r)
		})
	}
	if read() == nil {
		return nil
	}
	return read() // with a new process: the last may have been killed, or raced a repack
}

func (o *objects) readWithGoGit(rawOID string, size int64, use func(io.Reader) error) bool {
	if !o.mu.TryLock() {
		return false // git can read in parallel
	}
	defer o.mu.Unlock()
	if !o.checked {
		o.checked, o.goGit = true, o.openGoGit()
		time.AfterFunc(6*catFileIdle, o.closeGoGit)
	}
	if o.goGit == nil {
		return false
	}
	blob, err := o.goGit.EncodedObject(plumbing.BlobObject, plumbing.Hash([]byte(rawOID)))
	if err != nil || blob.Size() != size {
		return false
	}
	r, err := blob.Reader()
	return err == nil && errors.Join(use(r), r.Close()) == nil
}

func (o *objects) openGoGit() *filesystem.ObjectStorage {
	indexes, _ := filepath.Glob(escapeGlob(o.repo.Path("objects", "pack")) + "/*.idx")
	var total int64
	for _, name := range indexes {
		if info, err := os.Stat(name); err == nil {
			total += info.Size()
		}
	}
	if total > maxGoGitIndexes || o.repo.ObjectFormat != "sha1" {
		return nil
	}
	options := filesystem.Options{KeepDescriptors: true, LargeObjectThreshold: smallBlob}
	dir := dotgit.NewWithOptions(osfs.New(o.repo.CommonDir), dotgit.Options{KeepDescriptors: true})
	return filesystem.NewObjectStorageWithOptions(dir, cache.NewObjectLRU(16*cache.MiByte), options)
}

// closeGoGit frees its memory and any deleted packs, and lets it see new ones.
func (o *objects) closeGoGit() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.goGit != nil {
		_ = o.goGit.Close() // it only reads
	}
	o.goGit, o.checked = nil, false
}

func (o *objects) close() {
	o.closeGoGit()
	o.git.close()
}
