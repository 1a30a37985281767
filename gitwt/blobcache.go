package gitwt

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
)

const (
	segmentSize = 128 << 20
	maxSegments = 16
	minExtent   = 4096 // what a blob counts as at least, which bounds the index

	// cacheHeadroom is the free disk that caching a small blob must leave.
	cacheHeadroom = 512 << 20
)

// A blobCache keeps inflated blobs on disk for all sandboxes, since the kernel
// caches each mount's pages apart and reads a large file in pieces. Its segments
// have no names, so a crash leaves nothing to check or to clean up.
type blobCache struct {
	dir  string
	room func(bytes int64) error

	mu       sync.Mutex
	extents  map[string]*extent
	segments []*segment // oldest first
}

type segment struct {
	file   *os.File
	end    int64
	charge int64
	keys   []string
}

type extent struct {
	file   *os.File
	offset int64
	filled sync.WaitGroup
	err    error
}

// A blobSource passes a blob's bytes to use, again from the start if need be.
type blobSource func(use func(io.Reader) error) error

// readAt fills p from offset off of the blob called key.
func (c *blobCache) readAt(key string, size int64, source blobSource, p []byte, off int64) error {
	e, fresh := c.reserve(key, size)
	if fresh {
		served := c.fill(e, key, size, source, p, off)
		if e.filled.Done(); served {
			return nil
		}
	}
	if e != nil {
		if e.filled.Wait(); e.err == nil {
			if _, err := e.file.ReadAt(p, e.offset+off); err == nil {
				return nil
			}
		}
	}
	// The disk is full, or the segment has just been dropped.
	return source(func(r io.Reader) error {
		if _, err := io.CopyN(io.Discard, r, off); err != nil {
			return err
		}
		_, err := io.ReadFull(r, p)
		return err
	})
}

// fill reports whether it has also filled p.
func (c *blobCache) fill(e *extent, key string, size int64, source blobSource, p []byte, off int64) (served bool) {
	whole := off == 0 && int64(len(p)) == size
	e.err = source(func(r io.Reader) error {
		if whole {
			if _, err := io.ReadFull(r, p); err != nil {
				return err
			}
			r = bytes.NewReader(p)
		}
		n, err := io.Copy(io.NewOffsetWriter(e.file, e.offset), r)
		if err == nil && n != size {
			err = io.ErrUnexpectedEOF
		}
		return err
	})
	if e.err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.extents, key)
	}
	return whole && e.err == nil
}

// reserve returns a blob's extent, which the caller must fill if it is fresh,
// or nil if there is no room.
func (c *blobCache) reserve(key string, size int64) (e *extent, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.extents[key]; e != nil {
		return e, false
	}
	needs := size
	if size <= smallBlob {
		needs += cacheHeadroom
	}
	if c.room(needs) != nil {
		return nil, false
	}
	s, err := c.segmentFor(size)
	if err != nil {
		return nil, false
	}
	e = &extent{file: s.file, offset: s.end}
	e.filled.Add(1)
	s.end, s.charge, s.keys = s.end+size, s.charge+max(size, minExtent), append(s.keys, key)
	c.extents[key] = e
	return e, true
}

func (c *blobCache) segmentFor(size int64) (*segment, error) {
	if n := len(c.segments); n > 0 && c.segments[n-1].charge+size <= segmentSize {
		return c.segments[n-1], nil
	}
	var total int64
	for _, s := range c.segments {
		total += s.charge
	}
	// The newest stays whatever its size: somebody is probably reading it.
	for len(c.segments) > 1 && total+size > maxSegments*segmentSize {
		total -= c.dropOldest()
	}
	f, err := os.CreateTemp(c.dir, "blobs-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	c.segments = append(c.segments, &segment{file: f})
	return c.segments[len(c.segments)-1], nil
}

func (c *blobCache) dropOldest() (charge int64) {
	s := c.segments[0]
	c.segments = c.segments[1:]
	for _, key := range s.keys {
		if e := c.extents[key]; e != nil && e.file == s.file {
			delete(c.extents, key)
		}
	}
	_ = s.file.Close() // nothing in it matters
	return s.charge
}

func (c *blobCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.segments) > 0 {
		c.dropOldest()
	}
}
