package gitwt

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// convertedFiles keeps what git has made of blobs, for as long as a manifest
// has them. They are part of sandboxes' bases and cannot be made again, since a
// filter may have changed or gone. So a file's bytes are durable before it has
// its name, the name is before a manifest has it, and neither ever changes.
//
// A symlink stands for a conversion that changed nothing. Only the user can
// enter the directory, because a filter may have decrypted what is in it.
type convertedFiles struct{ dir string }

type conversionState int

const (
	unconverted conversionState = iota
	unchanged
	changed
)

func (s convertedFiles) lookup(name string) (size int64, state conversionState) {
	switch info, err := os.Lstat(filepath.Join(s.dir, name)); {
	case err != nil:
		return 0, unconverted
	case info.Mode().IsRegular():
		return info.Size(), changed
	}
	return 0, unchanged
}

// A convertedFile is one that git has just written at path.
type convertedFile struct {
	name, path string
	unchanged  bool
}

// manyFiles is how many are flushed sooner with their whole filesystem.
const manyFiles = 200

func (s convertedFiles) add(files []convertedFile) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := syncPath(filepath.Dir(s.dir), unix.Fsync); err != nil {
		return err
	}
	if len(files) > manyFiles {
		if err := syncPath(s.dir, unix.Syncfs); err != nil {
			return err
		}
	}
	for _, f := range files {
		var err error
		if f.unchanged {
			err = os.Symlink("unchanged", filepath.Join(s.dir, f.name))
		} else if len(files) <= manyFiles {
			err = syncPath(f.path, unix.Fsync)
		}
		if !f.unchanged && err == nil {
			err = os.Link(f.path, filepath.Join(s.dir, f.name))
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// syncNames makes the names durable, also any that a killed daemon added.
func (s convertedFiles) syncNames() error {
	if err := syncPath(s.dir, unix.Fsync); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func syncPath(name string, sync func(fd int) error) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("sync", sync(int(f.Fd()))), f.Close())
}

func (s convertedFiles) readAt(name string, p []byte, off int64) error {
	f, err := os.Open(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.ReadAt(p, off)
	return err
}

func (s convertedFiles) retain(live map[string]bool) error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if !live[e.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, e.Name())))
		}
	}
	return err
}

// isBlob reports whether the file at path has exactly the bytes of e's blob.
func isBlob(path string, e *manifest.Entry) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Size() != e.Size {
		return false, err
	}
	h := BlobHash(e)
	_, err = io.Copy(h, f)
	return string(h.Sum(nil)) == e.OID, err
}
