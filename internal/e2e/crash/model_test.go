package crash_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An inode is a file or directory of the model.
type inode struct {
	mode   fs.FileMode
	tagged bool   // it has the extended attribute
	data   string // or a symlink's target
}

const tag = "user.tag"

// A tree is one worker's directory at one moment.
type tree struct {
	names  map[string]int
	inodes map[int]inode
}

func (t tree) clone() tree { return tree{maps.Clone(t.names), maps.Clone(t.inodes)} }

func (t tree) links(id int) (n int) {
	for _, have := range t.names {
		if have == id {
			n++
		}
	}
	return n
}

// An entry is what a path was found to hold.
type entry struct {
	inode
	links int
}

func readTree(dir string) (map[string]entry, error) {
	found := map[string]entry{}
	return found, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		e := entry{inode{mode: info.Mode()}, 1}
		if !info.IsDir() {
			e.links = int(info.Sys().(*syscall.Stat_t).Nlink)
		}
		if info.Mode().IsRegular() {
			var data []byte
			_, untagged := unix.Getxattr(path, tag, nil)
			data, err = os.ReadFile(path)
			e.data, e.tagged = string(data), untagged == nil
		} else if !info.IsDir() {
			e.data, err = os.Readlink(path)
		}
		found[path[len(dir)+1:]] = e
		return err
	})
}

// differs says how what was found is not t. Files' bytes are left to sameData.
func (t tree) differs(found map[string]entry, sameData func(id int, want, got string) bool) error {
	for name := range found {
		if t.names[name] == 0 {
			return fmt.Errorf("%s should not be there", name)
		}
	}
	for name, id := range t.names {
		want, got := t.inodes[id], found[name]
		switch {
		case got.mode != want.mode || got.tagged != want.tagged || got.links != t.links(id):
			return fmt.Errorf("%s: got mode %v, tag %v and %d links, want %v, %v and %d", name, got.mode, got.tagged, got.links, want.mode, want.tagged, t.links(id))
		case got.data != want.data && (!want.mode.IsRegular() || !sameData(id, want.data, got.data)):
			return fmt.Errorf("%s: got %d bytes, want %d, or they are not the same", name, len(got.data), len(want.data))
		}
	}
	return nil
}

func exactly(int, string, string) bool { return false }

// A worker makes random calls in a directory of its own, and records what returned.
type worker struct {
	name   string
	rng    *rand.Rand
	fsyncs bool

	now    tree
	lastID int
	// past has each state since the round began. If a call failed, the last is
	// what that call would have made.
	past []tree
	// barrier is the first of past that a power cut may leave, and safe has how
	// many of each file's first bytes have been fsynced and not touched since.
	barrier int
	safe    map[int]int

	calls int
	stall time.Duration // the longest call but fsync
}

// A call is one request that changes something, and its effect on a tree.
type call struct {
	name   string
	do     func() error
	effect func(tree)
}

// Each file has ten byte values of its own, so that another's can be told.
func (w *worker) bytesFor(id int) string {
	n := 1 + w.rng.IntN(200)
	if w.rng.IntN(4) == 0 {
		n += w.rng.IntN(3000)
	}
	return strings.Repeat(string([]byte{byte(1 + id%25*10 + w.rng.IntN(10))}), n)
}

// afterPowerCut accepts a file that has all that was fsynced, and nothing of another's.
func (w *worker) afterPowerCut(id int, _, got string) bool {
	foreign := slices.ContainsFunc([]byte(got), func(b byte) bool { return b != 0 && int(b-1)/10 != id%25 })
	return !foreign && strings.HasPrefix(got, w.now.inodes[id].data[:w.safe[id]])
}

func (w *worker) anyName() string {
	return []string{"", "", "d0/", "d1/"}[w.rng.IntN(4)] + fmt.Sprint("f", w.rng.IntN(4))
}

func withFile(path string, flags int, use func(*os.File) error) error {
	f, err := os.OpenFile(path, flags, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// choose returns a call that must succeed, or none if it has chosen badly.
func (w *worker) choose(dir string) *call {
	if w.rng.IntN(6) == 0 {
		return w.chooseForDirs(dir)
	}
	a, b := w.anyName(), w.anyName()
	placeable := func(name string) bool { return filepath.Dir(name) == "." || w.now.names[filepath.Dir(name)] != 0 }
	id, other := w.now.names[a], w.now.names[b]
	pa, pb := dir+"/"+a, dir+"/"+b
	rename := func(flags uint) func() error {
		return func() error { return unix.Renameat2(unix.AT_FDCWD, pa, unix.AT_FDCWD, pb, flags) }
	}
	move := func(t tree) { t.names[b] = id; delete(t.names, a) }
	switch n := w.rng.IntN(12); {
	case !placeable(a) || !placeable(b):
		return nil
	case id == 0 && n == 0:
		return w.bear("symlink", a, inode{mode: fs.ModeSymlink | 0o777, data: b}, func() error { return os.Symlink(b, pa) })
	case id == 0:
		return w.bear("create", a, inode{mode: 0o644}, func() error {
			return withFile(pa, os.O_WRONLY|os.O_CREATE|os.O_EXCL, func(*os.File) error { return nil })
		})
	case n < 2:
		return &call{"unlink", func() error { return unix.Unlink(pa) }, func(t tree) { delete(t.names, a) }}
	case n == 2 && other == 0:
		return &call{"link", func() error { return os.Link(pa, pb) }, func(t tree) { t.names[b] = id }}
	case n == 3 && other == 0:
		return &call{"rename", rename(unix.RENAME_NOREPLACE), move}
	case n == 2 && other != id:
		return &call{"exchange", rename(unix.RENAME_EXCHANGE), func(t tree) { t.names[a], t.names[b] = other, id }}
	case n == 3 && other != id:
		return &call{"replace", rename(0), move}
	case w.now.inodes[id].mode.IsRegular():
		return w.chooseForFile(pa, id)
	}
	return nil
}

func (w *worker) bear(verb, name string, born inode, do func() error) *call {
	w.lastID++
	id := w.lastID
	return &call{verb, do, func(t tree) { t.names[name], t.inodes[id] = id, born }}
}

func (w *worker) chooseForDirs(dir string) *call {
	i := w.rng.IntN(2)
	a, b := fmt.Sprint("d", i), fmt.Sprint("d", 1-i)
	below := slices.DeleteFunc(slices.Collect(maps.Keys(w.now.names)), func(name string) bool { return filepath.Dir(name) != a })
	switch {
	case w.fsyncs && w.rng.IntN(8) == 0:
		return &call{"fsync", func() error { return withFile(dir, os.O_RDONLY, (*os.File).Sync) }, func(tree) {}}
	case w.now.names[a] == 0 && w.rng.IntN(2) == 0:
		return w.bear("mkdir", a, inode{mode: fs.ModeDir | 0o755}, func() error { return os.Mkdir(dir+"/"+a, 0o755) })
	case w.now.names[a] == 0:
		return nil
	case len(below) == 0:
		return &call{"rmdir", func() error { return unix.Rmdir(dir + "/" + a) }, func(t tree) { delete(t.names, a) }}
	case w.now.names[b] == 0:
		return &call{"rename a directory", func() error { return unix.Rename(dir+"/"+a, dir+"/"+b) }, func(t tree) {
			for _, name := range append(below, a) {
				t.names[b+name[len(a):]] = t.names[name]
				delete(t.names, name)
			}
		}}
	}
	return &call{"unlink", func() error { return unix.Unlink(dir + "/" + slices.Min(below)) }, func(t tree) { delete(t.names, slices.Min(below)) }}
}

func (w *worker) chooseForFile(path string, id int) *call {
	f, more := w.now.inodes[id], w.bytesFor(id)
	at := w.rng.IntN(len(f.data) + 1)
	set := func(t tree) { t.inodes[id] = f }
	switch n := w.rng.IntN(12); {
	case n == 0:
		f.mode ^= 0o010
		return &call{"chmod", func() error { return os.Chmod(path, f.mode) }, set}
	case n == 1 && f.tagged:
		f.tagged = false
		return &call{"removexattr", func() error { return unix.Removexattr(path, tag) }, set}
	case n == 1:
		f.tagged = true
		return &call{"setxattr", func() error { return unix.Setxattr(path, tag, []byte("x"), unix.XATTR_CREATE) }, set}
	case n == 2 && w.fsyncs:
		return &call{"fsync", func() error {
			err := withFile(path, os.O_RDONLY, (*os.File).Sync)
			if err == nil {
				w.safe[id] = len(f.data)
			}
			return err
		}, set}
	case n == 3 || len(f.data) > 20_000:
		f.data, w.safe[id] = f.data[:at], min(w.safe[id], at)
		return &call{"truncate", func() error { return os.Truncate(path, int64(at)) }, set}
	}
	flags, verb := os.O_WRONLY, "overwrite"
	if w.rng.IntN(4) > 0 {
		flags, verb, at = flags|os.O_APPEND, "append", len(f.data)
	}
	// A write that fails could be half done if it crossed the end of a page, where
	// the kernel may split it, or the end of the file, whose size is recorded last.
	if more = more[:min(len(more), 4096-at%4096)]; at < len(f.data) {
		more = more[:min(len(more), len(f.data)-at)]
	}
	f.data, w.safe[id] = f.data[:at]+more+f.data[min(len(f.data), at+len(more)):], min(w.safe[id], at)
	return &call{verb, func() error {
		return withFile(path, flags, func(file *os.File) error {
			_, err := unix.Pwrite(int(file.Fd()), []byte(more), int64(at))
			return err
		})
	}, set}
}

// begin starts a round. The files that have no name any more are forgotten.
func (w *worker) begin() {
	w.now = w.now.clone()
	maps.DeleteFunc(w.now.inodes, func(id int, _ inode) bool { return w.now.links(id) == 0 })
	maps.DeleteFunc(w.safe, func(id, _ int) bool { return w.now.links(id) == 0 })
	w.past, w.barrier, w.stall = []tree{w.now}, 0, 0
}

// step makes one call.
func (w *worker) step(top string) error {
	var c *call
	for c == nil {
		c = w.choose(top + "/" + w.name)
	}
	w.now = w.now.clone()
	c.effect(w.now)
	w.past = append(w.past, w.now)
	start := time.Now()
	if err := c.do(); err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	if w.calls++; c.name == "fsync" {
		w.barrier = len(w.past) - 1
	} else {
		w.stall = max(w.stall, time.Since(start))
	}
	return nil
}

// match returns the latest of some states that the worker's directory under top
// is in, with the bytes that are really there.
func (w *worker) match(top string, states []tree, sameData func(int, string, string) bool) (tree, error) {
	found, err := readTree(top + "/" + w.name)
	if err != nil {
		return tree{}, err
	}
	for _, t := range slices.Backward(states) {
		if t.differs(found, sameData) == nil {
			t = t.clone()
			for name, id := range t.names {
				t.inodes[id] = found[name].inode
			}
			return t, nil
		}
	}
	return tree{}, fmt.Errorf("%s/%s is in none of %d states; against the last, %w", top, w.name, len(states), states[len(states)-1].differs(found, sameData))
}
