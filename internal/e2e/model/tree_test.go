package model_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"pgregory.net/rapid"
)

// A tree has an entry for each path but .git. Reading one also fills the
// kernel's caches, which every later change must then put right.
type tree map[string]entry

type entry struct {
	Mode            fs.FileMode
	Links           uint64
	Size            int64
	Contents, Xattr string
	FirstName       string // of its hard links

	Inode        uint64
	Mtime, Ctime int64
}

// portable leaves out what differs between two filesystems.
func (e entry) portable() entry {
	if e.Inode, e.Mtime, e.Ctime = 0, 0, 0; e.Mode.IsDir() {
		e.Size, e.Links = 0, 0
	}
	return e
}

func (e entry) whole() entry { return e }

const xattrName = "user.model"

func readTree(t *rapid.T, top string) tree {
	all, firstNames := tree{}, map[uint64]string{}
	err := filepath.WalkDir(top, func(name string, d fs.DirEntry, err error) error {
		path, _ := filepath.Rel(top, name)
		switch {
		case err != nil:
			return err
		case path == ".git" && d.IsDir():
			return fs.SkipDir
		case path == ".git":
			return nil
		case all[path] != entry{}:
			return fmt.Errorf("%s is listed twice", name)
		}
		e, err := readEntry(name)
		if firstNames[e.Inode] == "" {
			firstNames[e.Inode] = path
		}
		e.FirstName = firstNames[e.Inode]
		all[path] = e
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func readEntry(name string) (entry, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return entry{}, err
	}
	st := info.Sys().(*syscall.Stat_t)
	e := entry{Mode: info.Mode(), Links: uint64(st.Nlink), Size: st.Size, Inode: st.Ino, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano()} //nolint:unconvert // Nlink is narrower on arm64
	if e.Mode&fs.ModeSymlink != 0 {
		e.Contents, err = os.Readlink(name)
		return e, err
	}
	var value [16]byte
	if n, err := syscall.Getxattr(name, xattrName, value[:]); err == nil {
		e.Xattr = string(value[:n])
	}
	if e.Mode.IsRegular() {
		data, err := os.ReadFile(name)
		e.Contents = fmt.Sprintf("%.8q %.4x", data, sha256.Sum256(data))
		return e, err
	}
	return e, nil
}
