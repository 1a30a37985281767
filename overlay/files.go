package overlay

import (
	"errors"
	"os"
	"strconv"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
)

const maxOpenFiles = 256

// A fileCache opens content files and keeps the recent ones open. File handles
// have no state, so nothing else remembers a descriptor between requests.
type fileCache struct {
	dir  string
	open *lru.Cache[journal.Content, *file]
}

// A file is a shared descriptor, closed when its last user and the cache have
// released it.
type file struct {
	fd    int
	users atomic.Int32

	// exact means that the file has no tail beyond its record's size, as a
	// failed or killed write leaves. The node's content lock guards it.
	exact bool
	// named means that the file's name is known to be durable.
	named atomic.Bool
}

func newFileCache(dir string) *fileCache {
	open, _ := lru.NewWithEvict(maxOpenFiles, func(_ journal.Content, f *file) { f.release() }) // fails only for a size below 1
	return &fileCache{dir: dir, open: open}
}

func (f *file) retain() bool {
	for n := f.users.Load(); n > 0; n = f.users.Load() {
		if f.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (f *file) release() {
	if f.users.Add(-1) == 0 {
		_ = unix.Close(f.fd) // a local file reports its errors at write and fsync
	}
}

func (c *fileCache) layerDir(id journal.LayerID) string {
	return c.dir + "/" + strconv.FormatUint(uint64(id), 10)
}

func (c *fileCache) path(name journal.Content) string {
	return c.layerDir(name.Layer) + "/" + strconv.FormatUint(uint64(name.Node), 10)
}

// get opens a content file. The caller releases it.
func (c *fileCache) get(name journal.Content) (*file, error) {
	if f, ok := c.open.Get(name); ok && f.retain() {
		return f, nil
	}
	return c.add(name, 0)
}

// create makes an empty content file, in place of any that a kill left behind.
func (c *fileCache) create(name journal.Content) (*file, error) {
	c.open.Remove(name)
	f, err := c.add(name, unix.O_CREAT|unix.O_TRUNC)
	if errors.Is(err, unix.ENOENT) {
		if err = os.MkdirAll(c.layerDir(name.Layer), 0o700); err == nil {
			f, err = c.add(name, unix.O_CREAT|unix.O_TRUNC)
		}
	}
	if err == nil {
		f.exact = true
	}
	return f, err
}

func (c *fileCache) add(name journal.Content, flags int) (*file, error) {
	fd, err := unix.Open(c.path(name), flags|unix.O_RDWR|unix.O_CLOEXEC|unix.O_NOATIME, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: c.path(name), Err: err}
	}
	f := &file{fd: fd}
	f.users.Store(2)
	if present, _ := c.open.ContainsOrAdd(name, f); present {
		f.release()
	}
	return f, nil
}

// length returns the size of a content file, or -1 if it does not exist.
func (c *fileCache) length(name journal.Content) (int64, error) {
	var st unix.Stat_t
	err := unix.Stat(c.path(name), &st)
	if errors.Is(err, unix.ENOENT) {
		return -1, nil
	}
	return st.Size, os.NewSyscallError("stat", err)
}

// sync makes a content file's bytes and name durable.
func (c *fileCache) sync(name journal.Content, f *file) error {
	if err := unix.Fdatasync(f.fd); err != nil {
		return os.NewSyscallError("fdatasync", err)
	}
	if f.named.Load() {
		return nil
	}
	err := errors.Join(syncDir(c.layerDir(name.Layer)), syncDir(c.dir))
	f.named.Store(err == nil)
	return err
}

func syncDir(path string) error {
	d, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// remove deletes a content file, or a whole layer's. A missing one is no error.
func (c *fileCache) remove(name journal.Content) error {
	if name.Node != 0 {
		c.open.Remove(name)
		return os.RemoveAll(c.path(name))
	}
	for _, key := range c.open.Keys() {
		if key.Layer == name.Layer {
			c.open.Remove(key)
		}
	}
	return os.RemoveAll(c.layerDir(name.Layer))
}

func (c *fileCache) closeAll() { c.open.Purge() }
