package journal

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Badger writes through sparse mappings, so a full disk is a SIGBUS to it, not
// an error. Two things keep it from meeting one. Growth stops at a floor of
// free space, and a reserve file is given up when something else has taken the
// disk below that. It goes a part at a time, since whatever filled the disk may
// take that too.
const (
	spaceFloor   = 32 << 20
	spaceReserve = 16 << 20
	spaceWorking = memTableSize + 2<<20 // enough to flush a memtable
	spaceMinimum = 256 << 10            // below this nothing is written at all

	inodeFloor = 256 // growth stops here too, since each table and log takes one
)

// A disk that had spaceAmple free is not asked again for ampleTime: statfs takes
// locks that every CPU shares. Badger's own writes never go by such a reading.
const (
	spaceAmple = 1 << 30
	ampleTime  = time.Millisecond
)

type space struct {
	dir      *os.File
	reserve  string
	ampleAt  atomic.Pointer[time.Time]
	released atomic.Bool
	mu       sync.Mutex // held while the reserve shrinks
}

func newSpace(dir *os.File) *space {
	s := &space{dir: dir, reserve: filepath.Join(filepath.Dir(dir.Name()), "reserve")}
	s.released.Store(true)
	return s
}

// A vacancy is what a disk has free.
type vacancy struct{ bytes, inodes int64 }

func (s *space) free() (vacancy, error) {
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(s.dir.Fd()), &st); err != nil {
		return vacancy{}, os.NewSyscallError("statfs", err)
	}
	free := vacancy{int64(st.Bavail) * st.Bsize, int64(min(st.Ffree, math.MaxInt64))}
	if st.Files == 0 { // btrfs has no limit
		free.inodes = math.MaxInt64
	}
	if free.bytes >= spaceAmple && free.inodes >= 16*inodeFloor {
		s.ampleAt.Store(new(time.Now()))
	}
	return free, nil
}

// tight reports whether the disk is at a floor, or near.
func (s *space) tight() bool {
	free, _ := s.free() // nothing, if it cannot be read
	return free.bytes < spaceFloor+spaceWorking || free.inodes < 2*inodeFloor
}

// canFlush reports whether Badger can write out its memtable.
func (s *space) canFlush() bool {
	free, _ := s.free()
	return free.inodes > 0 && s.admitShrink() == nil
}

// surelyFits reports whether a fresh reading leaves no doubt about n more bytes.
func (s *space) surelyFits(n int64) bool {
	at := s.ampleAt.Load()
	return at != nil && n < spaceAmple/16 && time.Since(*at) < ampleTime
}

// admitShrink makes room for the journal's own writes on a full disk.
func (s *space) admitShrink() error {
	free, err := s.free()
	if err != nil || free.bytes >= spaceWorking-1<<20 {
		return err
	}
	if free.bytes+s.release(spaceWorking-free.bytes) < spaceMinimum {
		return syscall.ENOSPC
	}
	return nil
}

// admitOpen gives up more if the last process died while it wrote a table on a
// full disk, which would otherwise kill this one too.
func (s *space) admitOpen(unfinishedTable bool) error {
	if free, err := s.free(); err == nil && free.bytes < spaceReserve && unfinishedTable {
		s.release(memTableSize)
	}
	if err := s.admitShrink(); err != nil {
		return fmt.Errorf("open the journal: %w; free a few megabytes on that disk", err)
	}
	return nil
}

// release takes up to n bytes off the reserve, and returns how many.
func (s *space) release(n int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.reserve)
	if err != nil {
		return 0
	}
	if n = min(n, info.Size()); n == 0 || os.Truncate(s.reserve, info.Size()-n) != nil {
		return 0
	}
	s.released.Store(true)
	return n
}

// restoreReserve is best effort: without a reserve the floor still holds.
func (s *space) restoreReserve() {
	if free, err := s.free(); err != nil || free.bytes < spaceFloor+spaceReserve || !s.released.Swap(false) {
		return
	}
	if f, err := os.OpenFile(s.reserve, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(f.Fd()), 0, 0, spaceReserve)
		_ = f.Close()
	}
}

// Room returns ENOSPC unless n more bytes fit on the journal's disk.
func (j *Journal) Room(n int64) error {
	if j.space.surelyFits(n) {
		return nil
	}
	free, err := j.space.free()
	if err != nil {
		return err
	}
	if free.bytes-spaceFloor < n || free.inodes < inodeFloor {
		return syscall.ENOSPC
	}
	if j.space.released.Load() {
		j.space.restoreReserve()
	}
	return nil
}

// Statfs describes the journal's disk, less the space that Room holds back.
func (j *Journal) Statfs() (syscall.Statfs_t, error) {
	var st syscall.Statfs_t
	if err := syscall.Fstatfs(int(j.dir.Fd()), &st); err != nil {
		return st, os.NewSyscallError("statfs", err)
	}
	st.Bavail -= min(st.Bavail, uint64(spaceFloor/st.Bsize))
	return st, nil
}
