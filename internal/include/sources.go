package include

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/overlay"
)

// A comparison is of a file in the checkout with one in a commit.
type comparison struct {
	Stamp       stamp
	OID, Source string
}

// verdicts says for each comparison whether the bytes were the same.
type verdicts map[comparison]bool

// A dater finds the mtimes of a commit's files, such that a build takes included
// output for current only if it was made from the same bytes.
//
// It compares bytes itself. Git calls a file unchanged that differs before its
// conversion, or that it has been told to assume unchanged.
type dater struct {
	*crew
	files  overlay.BaseFiles
	known  verdicts
	mtimes []int64      // by node id; 0 for whatever differs
	edited atomic.Int64 // the latest mtime of a file that differs only in its bytes

	used []comparison // by node id

	mu    sync.Mutex
	found verdicts
}

// date returns overlay.Base.Mtimes. It must follow the refresh: a source that is
// edited and built between the two then differs, or is newer than the output.
func (s *Snapshots) date(ctx context.Context, req *Request) ([]int64, error) {
	top, err := openTop(req.Top)
	if err != nil {
		return nil, err
	}
	defer top.close()
	cache := filepath.Join(s.Dir, "sources")
	if s.verdicts == nil {
		s.verdicts = load[verdicts](cache)
	}
	count := int64(overlay.Root) + req.Base.Root.Count + 1
	d := &dater{files: req.Base.Files, known: s.verdicts, mtimes: make([]int64, count), used: make([]comparison, count), found: verdicts{}}
	err = together(ctx, func(c *crew) {
		d.crew = c
		d.dateDir(top, overlay.Root, req.Base.Root, s.index)
	})
	if err != nil {
		return nil, err
	}
	newer := d.newerThan(s.index)
	for id, mtime := range d.mtimes {
		if mtime == 0 {
			d.mtimes[id] = newer
		}
	}
	if len(d.found) == 0 {
		return d.mtimes, nil
	}
	s.verdicts = d.worthKeeping()
	return d.mtimes, save(cache, s.verdicts)
}

// worthKeeping forgets what was not used, once that is as much as what was.
func (d *dater) worthKeeping() verdicts {
	if len(d.known) < 2*len(d.used) {
		maps.Copy(d.found, d.known)
	}
	for _, c := range d.used {
		if same, ok := d.known[c]; ok {
			d.found[c] = same
		}
	}
	return d.found
}

// newerThan returns the present, or a time after all the output if that is later.
func (d *dater) newerThan(output *entry) int64 {
	// Python knows a source by its size and the second of its mtime.
	if edited := time.Unix(0, d.edited.Load()); edited.Unix() == time.Now().Unix() {
		time.Sleep(time.Until(edited.Truncate(time.Second).Add(time.Second)))
	}
	newer := time.Now().UnixNano()
	output.walk(make([]string, 0, 64), func(_ []string, e *entry) { newer = max(newer, e.Stamp.Mtime+1) })
	return newer
}

// dateDir gives a directory the checkout's mtime if it will have the same names.
func (d *dater) dateDir(fd dirFD, id overlay.NodeID, dir *manifest.Dir, included *entry) {
	var present atomic.Int64
	d.each(len(dir.Entries), func(i int) {
		e := &dir.Entries[i]
		st, err := fd.stat(e.Name)
		if err != nil {
			return
		}
		present.Add(1)
		if child := id + overlay.NodeID(e.Offset()); e.Kind.IsDir() {
			d.dateSubdir(fd, child, dir, i, included.child(e.Name))
		} else if d.identical(fd, child, e, stampOf(&st)) {
			d.mtimes[child] = max(st.Mtim.Nano(), 1)
		}
	})
	names, err := fd.names()
	if err != nil || int(present.Load()) < len(dir.Entries) {
		return
	}
	if len(names) > len(dir.Entries) {
		for _, name := range names {
			if included.child(name) != nil {
				continue
			}
			if _, tracked := dir.Find(name); !tracked {
				return
			}
		}
	}
	if st, err := fd.stat("."); err == nil {
		d.mtimes[id] = max(st.Mtim.Nano(), 1)
	}
}

func (d *dater) dateSubdir(parent dirFD, id overlay.NodeID, in *manifest.Dir, i int, included *entry) {
	fd, err := parent.subdir(in.Entries[i].Name)
	if err != nil {
		return
	}
	defer fd.close()
	if dir, err := in.Child(i); !d.fail(err) {
		d.dateDir(fd, id, dir, included)
	}
}

// identical takes a file that it cannot read for different.
func (d *dater) identical(fd dirFD, id overlay.NodeID, e *manifest.Entry, now stamp) bool {
	kind := uint32(unix.S_IFREG)
	if e.Kind == manifest.Symlink {
		kind = unix.S_IFLNK
	}
	if e.Kind == manifest.GitFile || now.kind() != kind || now.Size != e.Size {
		return false
	}
	c := comparison{now, e.OID, e.Source}
	same, ok := d.known[c]
	if d.used[id] = c; !ok {
		if same, ok = d.compare(fd, e, now); ok {
			d.mu.Lock()
			d.found[c] = same
			d.mu.Unlock()
		}
	}
	for last := d.edited.Load(); !same && now.Mtime > last && now.Mtime <= time.Now().UnixNano(); last = d.edited.Load() {
		d.edited.CompareAndSwap(last, now.Mtime)
	}
	return same
}

// compare also reports whether its answer holds for as long as the stamp does.
func (d *dater) compare(fd dirFD, e *manifest.Entry, now stamp) (same, lasting bool) {
	if e.Kind == manifest.Symlink {
		now.settle()
		target, err := fd.readlink(e.Name)
		return err == nil && d.sameBytes(strings.NewReader(target), e), err == nil
	}
	f, err := fd.open(e.Name)
	if err != nil {
		return false, false
	}
	defer f.Close()
	st, steady, err := readSteady(f, func(size int64) error {
		same = d.sameBytes(io.NewSectionReader(f, 0, size), e)
		return nil
	})
	unchanged := err == nil && stampOf(&st) == now
	return same && unchanged, steady && unchanged
}

var buffers = sync.Pool{New: func() any { return new([2][64 << 10]byte) }}

func (d *dater) sameBytes(r io.Reader, e *manifest.Entry) bool {
	buf := buffers.Get().(*[2][64 << 10]byte)
	defer buffers.Put(buf)
	if e.Source == "" { // the file is its blob, so there is no need to unpack that
		h := gitwt.BlobHash(e)
		_, err := io.CopyBuffer(h, r, buf[0][:])
		return err == nil && string(h.Sum(nil)) == e.OID
	}
	for off := int64(0); off < e.Size; off += int64(len(buf[0])) {
		n := min(e.Size-off, int64(len(buf[0])))
		_, err := io.ReadFull(r, buf[0][:n])
		if errors.Join(err, d.files.ReadAt(e, buf[1][:n], off)) != nil || !bytes.Equal(buf[0][:n], buf[1][:n]) {
			return false
		}
	}
	return true
}
