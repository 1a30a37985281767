package gitwt

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// The formats here are those of gitformat-index(5). go-git's encoder writes no
// extensions, and the extensions are the point: with them, even the first
// 'git status' looks only at what has changed.

// A Stat is what the index records of a file besides its mode and size.
type Stat struct {
	Ctime, Mtime time.Time
	UID, GID     uint32
}

// An Index describes the index of a checkout that nobody has changed.
type Index struct {
	Root    *manifest.Dir
	RootIno uint64 // an entry's inode number is its directory's plus its offset
	Tree    OID    // Populate fills it in
	Stat    func(ino uint64, e *manifest.Entry) Stat
	DirSize int64

	// Token is the file monitor's for the present, and Top the worktree's real path.
	Token, Top string
}

// blockEntries is how many entries one of git's threads is given to load.
const blockEntries = 10_000

type indexWriter struct {
	*Index
	out      []byte
	path     []byte // of the entry being written
	previous []byte
	count    uint32
	blocks   []uint32 // where each starts
	tree     []byte   // the cache-tree extension
	dirty    []bool   // by entry, as far as the last that the file monitor cannot vouch for
}

// writeIndex writes x to a new file.
func (r *Repo) writeIndex(name string, x *Index, config Config) error {
	var (
		g         errgroup.Group
		untracked []byte
	)
	if x.Token != "" {
		g.Go(func() (err error) {
			untracked, err = r.untrackedCache(x, config)
			return err
		})
	}
	w := &indexWriter{Index: x, out: make([]byte, 0, 4096+90*x.Root.Count)}
	w.out = append(w.out, "DIRC\x00\x00\x00\x04\x00\x00\x00\x00"...)
	_, err := w.dir(x.Root, x.RootIno, "", x.Tree.raw(), false)
	if err = cmp.Or(err, g.Wait()); err != nil {
		return err
	}
	binary.BigEndian.PutUint32(w.out[8:], w.count)
	return writeWithChecksum(name, appendExtensions(w.out, w.extensions(untracked), r.newHash()), r.newHash())
}

func writeWithChecksum(name string, data []byte, h hash.Hash) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	sum := make(chan []byte, 1)
	go func() {
		h.Write(data)
		sum <- h.Sum(nil)
	}()
	if _, err = f.Write(data); err == nil {
		_, err = f.Write(<-sum)
	}
	return errors.Join(err, f.Close())
}

// dir writes the entries below d and d's part of the cache tree, and returns
// how many entries there were.
func (w *indexWriter) dir(d *manifest.Dir, ino uint64, name, oid string, skipped bool) (count int, err error) {
	treeStart, prefix, subtrees := len(w.tree), len(w.path), 0
	entries := d.Entries
	if len(d.Skipped) > 0 {
		entries = d.All()
	}
	for i := range entries {
		e := &entries[i]
		w.path = append(w.path[:prefix], e.Name...)
		switch e.Kind {
		case manifest.GitFile:
		case manifest.Directory:
			child, err := d.Open(e)
			if err != nil {
				return 0, err
			}
			w.path = append(w.path, '/')
			n, err := w.dir(child, ino+e.Offset(), e.Name, e.OID, skipped || e.Skipped)
			if err != nil {
				return 0, err
			}
			count, subtrees = count+n, subtrees+1
		default:
			w.entry(ino+e.Offset(), e, skipped || e.Skipped)
			count++
		}
	}
	header := name + "\x00" + strconv.Itoa(count) + " " + strconv.Itoa(subtrees) + "\n" + oid
	w.tree = append(w.tree, header...)
	copy(w.tree[treeStart+len(header):], w.tree[treeStart:])
	copy(w.tree[treeStart:], header)
	return count, nil
}

// The flags of an entry.
const (
	extendedFlag     = 0x4000
	skipWorktreeFlag = 0x4000 // among the extended ones
)

func (w *indexWriter) entry(ino uint64, e *manifest.Entry, skipped bool) {
	shared := 0
	if w.count%blockEntries == 0 {
		w.blocks = append(w.blocks, uint32(len(w.out))) // a block's first name stands alone
	} else {
		for shared < min(len(w.path), len(w.previous)) && w.path[shared] == w.previous[shared] {
			shared++
		}
	}
	out, length := w.out, uint32(min(len(w.path), 0xfff))
	if skipped {
		out = appendUint32s(out, 0, 0, 0, 0, 0, 0, modeOf(e.Kind), 0, 0, 0)
		out = appendUint32s(append(out, e.OID...), (extendedFlag|length)<<16|skipWorktreeFlag)
	} else {
		st := w.Stat(ino, e)
		out = appendUint32s(appendTimes(out, st), 0, uint32(ino), modeOf(e.Kind), st.UID, st.GID, uint32(e.Size))
		out = binary.BigEndian.AppendUint16(append(out, e.OID...), uint16(length))
	}
	if e.Kind == manifest.Submodule { // a commit in it changes no file
		w.dirty = append(append(w.dirty, make([]bool, int(w.count)-len(w.dirty))...), true)
	}
	out = appendVarint(out, len(w.previous)-shared)
	w.out = append(append(out, w.path[shared:]...), 0)
	w.previous = append(w.previous[:shared], w.path[shared:]...)
	w.count++
}

type extension struct {
	signature string
	data      []byte
}

func (w *indexWriter) extensions(untracked []byte) (list []extension) {
	if len(w.blocks) > 1 {
		offsets := appendUint32s(nil, 1)
		for i, offset := range w.blocks {
			offsets = appendUint32s(offsets, offset, min(blockEntries, w.count-uint32(i)*blockEntries))
		}
		list = append(list, extension{"IEOT", offsets})
	}
	list = append(list, extension{"TREE", w.tree})
	if w.Token != "" {
		dirty := appendBitmap(nil, w.dirty)
		monitor := append(append(appendUint32s(nil, 2), w.Token...), 0)
		list = append(list, extension{"UNTR", untracked}, extension{"FSMN", append(appendUint32s(monitor, uint32(len(dirty))), dirty...)})
	}
	return list
}

// appendExtensions adds to an index's entries, and ends with the extension that
// says where the entries do.
func appendExtensions(out []byte, list []extension, headers hash.Hash) []byte {
	start := len(out)
	for _, e := range list {
		header := appendUint32s([]byte(e.signature), uint32(len(e.data)))
		headers.Write(header)
		out = append(append(out, header...), e.data...)
	}
	return headers.Sum(appendUint32s(append(out, "EOIE"...), uint32(4+headers.Size()), uint32(start)))
}

func appendUint32s(out []byte, values ...uint32) []byte {
	for _, v := range values {
		out = binary.BigEndian.AppendUint32(out, v)
	}
	return out
}

func appendTimes(out []byte, st Stat) []byte {
	return appendUint32s(out, uint32(st.Ctime.Unix()), uint32(st.Ctime.Nanosecond()), uint32(st.Mtime.Unix()), uint32(st.Mtime.Nanosecond()))
}

// appendVarint writes the offset encoding of gitformat-pack(5): big-endian,
// with one taken off each group but the last.
func appendVarint(out []byte, n int) []byte {
	var buf [10]byte
	at := len(buf) - 1
	buf[at] = byte(n & 0x7f)
	for n >>= 7; n > 0; n >>= 7 {
		n--
		at--
		buf[at] = 0x80 | byte(n&0x7f)
	}
	return append(out, buf[at:]...)
}

// appendBitmap writes an EWAH bitmap as one run of literal words.
func appendBitmap(out []byte, bits []bool) []byte {
	words := make([]uint64, (len(bits)+63)/64)
	for i, set := range bits {
		if set {
			words[i/64] |= 1 << (i % 64)
		}
	}
	out = appendUint32s(out, uint32(len(bits)), uint32(1+len(words)))
	out = binary.BigEndian.AppendUint64(out, uint64(len(words))<<33)
	for _, word := range words {
		out = binary.BigEndian.AppendUint64(out, word)
	}
	return appendUint32s(out, 0)
}
