// Package mirror copies files between directories, either of which a confined
// agent may be changing. It stays inside both, and takes regular files only.
package mirror

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// A Dir is an open directory.
type Dir struct {
	*os.Root

	// Shared makes what is written readable and writable by every user who can
	// reach the directory.
	Shared bool
}

// Open opens a directory, creating it if need be.
func Open(name string) (Dir, error) {
	if err := os.MkdirAll(name, 0o777); err != nil {
		return Dir{}, err
	}
	root, err := os.OpenRoot(name)
	return Dir{Root: root}, err
}

// openRegular opens a regular file. It does not wait, as it would on a fifo.
func (d Dir) openRegular(name string) (*os.File, fs.FileInfo, error) {
	f, err := d.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file: %w", name, fs.ErrNotExist)
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

// Text returns the contents of a regular file, or "" if there is none.
func (d Dir) Text(name string) (string, error) {
	f, _, err := d.openRegular(name)
	if Absent(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, 1<<30))
	return string(data), err
}

// Absent reports whether err means that there is no such file.
func Absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

// List returns a directory's entries, or none if it is not one.
func (d Dir) List(name string) ([]fs.DirEntry, error) {
	f, err := d.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if Absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.ReadDir(-1)
}

// Walk visits what lies below a directory, parents first. It enters a directory
// if visit returns true for it.
func (d Dir) Walk(name string, visit func(name string, e fs.DirEntry) (bool, error)) error {
	entries, err := d.List(name)
	for _, e := range entries {
		child, enter := path.Join(name, e.Name()), false
		if enter, err = visit(child, e); err == nil && enter && e.IsDir() {
			err = d.Walk(child, visit)
		}
		if err != nil {
			break
		}
	}
	return err
}

// MakeDir makes a directory and its parents.
func (d Dir) MakeDir(name string) error {
	if info, err := d.Lstat(name); name == "." || err == nil && info.IsDir() {
		return nil
	}
	if err := errors.Join(d.MakeDir(path.Dir(name)), d.MkdirAll(name, 0o777)); err != nil || !d.Shared {
		return err
	}
	return d.Chmod(name, 0o777)
}

// Put replaces a file with text in one step, unless it has that text already.
func (d Dir) Put(name, text string, mode fs.FileMode) error {
	if have, err := d.Text(name); err == nil && have == text && text != "" {
		return nil
	}
	return d.replace(name, mode, strings.NewReader(text), nil)
}

func (d Dir) replace(name string, mode fs.FileMode, from io.Reader, like fs.FileInfo) error {
	if err := d.MakeDir(path.Dir(name)); err != nil {
		return err
	}
	temporary := path.Join(path.Dir(name), "tmp_wtfs_"+rand.Text()+".lock") // git ignores, or cleans up, both ends
	f, err := d.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, from); err == nil && d.Shared {
		err = f.Chmod(mode)
	}
	if err = errors.Join(err, f.Close()); err == nil && like != nil {
		err = d.Chtimes(temporary, like.ModTime(), like.ModTime()) // git's racy check reads the index's
	}
	if err == nil {
		err = d.Rename(temporary, name)
	}
	if err != nil {
		_ = d.Remove(temporary)
	}
	return err
}
