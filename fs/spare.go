package fs

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// loadInterval is how long a reading of the machine's load is trusted.
const loadInterval = 500 * time.Microsecond

// spare lends workers, on any connection, the CPUs that nobody else wants. On a
// busy machine a worker that spins waits out others' time slices, where one that
// sleeps is run as soon as it is woken.
var spare spareCPUs

type spareCPUs struct {
	lent     atomic.Int32
	busy     atomic.Bool
	lastRead atomic.Int64
}

func (s *spareCPUs) take(now time.Time) bool {
	if last := s.lastRead.Load(); uint64(now.UnixNano()-last) > uint64(loadInterval) && s.lastRead.CompareAndSwap(last, now.UnixNano()) {
		s.busy.Store(runnable() > runtime.NumCPU())
	}
	if s.busy.Load() {
		return false
	}
	if int(s.lent.Add(1)) > runtime.NumCPU()/2 {
		s.give()
		return false
	}
	return true
}

func (s *spareCPUs) give() { s.lent.Add(-1) }

var loadavg = sync.OnceValues(func() (int, error) { return unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0) })

// runnable returns how many threads want a CPU this instant, ours included: the
// number before the slash in /proc/loadavg.
func runnable() int {
	var buf [64]byte
	fd, _ := loadavg()
	n, err := unix.Pread(fd, buf[:], 0)
	if err != nil {
		return 0
	}
	before, _, _ := bytes.Cut(buf[:n], []byte("/"))
	count, _ := strconv.Atoi(string(before[bytes.LastIndexByte(before, ' ')+1:]))
	return count
}
