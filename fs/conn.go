package fs

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	maxTransfer = 1 << 20
	bufferSize  = maxTransfer + 4096

	// spinTime is how long a worker looks for the next request before it
	// sleeps. Waking an idle CPU is more than half of a round trip, and a
	// process that makes one request nearly always makes another.
	spinTime = 100 * time.Microsecond

	// stallTime is how long a request may wait behind others before the
	// connection gets another worker.
	stallTime = 2 * time.Millisecond

	// lingerTime is how long the further workers stay after requests last overlapped.
	lingerTime = 5 * time.Millisecond

	opInterrupt = 36
)

// A conn reads one FUSE connection's requests and answers them. go-fuse's own
// loop would keep a thread and a buffer per reader even when idle, and cannot
// serve a connection whose INIT another process has answered.
type conn struct {
	fd     int
	wake   int // an eventfd that becomes readable at stop
	server *fuse.ProtocolServer
	lost   func() // called once if the kernel ends the connection

	workers  sync.WaitGroup
	stopping atomic.Bool
	serving  context.Context // ends at stop
	cancel   func()
	free     atomic.Int32 // workers that are not in a handler
	busy     atomic.Int32
	crowded  atomic.Pointer[time.Time] // when two were last busy at once
	answered atomic.Uint64
	watched  atomic.Bool
}

type buffers struct{ in, out [bufferSize]byte }

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}

func newConn(fd int, server *fuse.ProtocolServer, lost func()) (*conn, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(wake))
	}
	c := &conn{fd: fd, wake: wake, server: server, lost: lost}
	c.serving, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func (c *conn) addWorker() {
	c.free.Add(1)
	c.workers.Go(func() {
		for wanted := true; wanted; {
			wanted = c.serveBurst() && c.sleep()
		}
	})
}

// stop returns when every request that was read has been answered.
func (c *conn) stop() {
	c.stopping.Store(true)
	c.cancel()
	_, _ = unix.Write(c.wake, binary.NativeEndian.AppendUint64(nil, 1)) // cannot fail below 2^64
	c.workers.Wait()
}

func (c *conn) close() error { return errors.Join(unix.Close(c.fd), unix.Close(c.wake)) }

func (c *conn) sleep() bool {
	timeout := -1
	if c.free.Load() > 1 {
		timeout = int(lingerTime.Milliseconds())
	}
	_, err := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}, {Fd: int32(c.wake), Events: unix.POLLIN}}, timeout)
	return err == nil || errors.Is(err, unix.EINTR)
}

// serveBurst answers requests until there is a lull, and reports whether the
// worker is still wanted.
func (c *conn) serveBurst() bool {
	b := bufferPool.Get().(*buffers)
	defer bufferPool.Put(b)
	for !c.stopping.Load() {
		n, errno := c.read(b)
		if errno == unix.EAGAIN {
			if c.retire() {
				return false
			}
			n, errno = c.spin(b)
		}
		switch errno {
		case 0:
			c.answer(b, n)
		case unix.EAGAIN:
			return true
		case unix.EINTR, unix.ENOENT: // the latter: its caller gave up
		default:
			if !c.stopping.Swap(true) {
				go c.lost()
			}
		}
	}
	return false
}

// retire counts out a worker with nothing to do, if it is neither the last nor
// likely to be needed again.
func (c *conn) retire() bool {
	free, crowded := c.free.Load(), c.crowded.Load()
	return free > 1 && (crowded == nil || time.Since(*crowded) > lingerTime) && c.free.CompareAndSwap(free, free-1)
}

// read never blocks, so it spares the scheduler.
func (c *conn) read(b *buffers) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(c.fd), uintptr(unsafe.Pointer(&b.in)), bufferSize)
	return int(n), errno
}

func (c *conn) spin(b *buffers) (n int, errno unix.Errno) {
	start := time.Now()
	if !spare.take(start) {
		return 0, unix.EAGAIN
	}
	defer spare.give()
	for {
		// The caller may have been woken on this CPU.
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if n, errno = c.read(b); errno != unix.EAGAIN || time.Since(start) > spinTime {
			return n, errno
		}
	}
}

func (c *conn) answer(b *buffers, n int) {
	c.free.Add(-1)
	if c.busy.Add(1) > 1 {
		c.crowded.Store(new(time.Now()))
	}
	if !c.watched.Load() && !c.watched.Swap(true) {
		c.workers.Go(c.watch)
	}
	if reply := c.handle(b, n); len(reply) > 0 {
		// ENOENT and ENODEV mean that nobody waits for the answer any more.
		if _, err := unix.Write(c.fd, reply); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
			log.Printf("answer FUSE request %d: %v", (*fuse.InHeader)(unsafe.Pointer(&b.in)).Opcode, err)
		}
	}
	c.answered.Add(1)
	c.busy.Add(-1)
	c.free.Add(1)
}

func (c *conn) handle(b *buffers, n int) []byte {
	header := (*fuse.InHeader)(unsafe.Pointer(&b.in))
	// Requests always run to their end. After ENOSYS the kernel sends no more interrupts.
	status := fuse.ENOSYS
	if header.Opcode != opInterrupt {
		if n, status = c.server.HandleRequest([][]byte{b.in[:n]}, [][]byte{b.out[:]}); status.Ok() {
			return b.out[:n]
		}
	}
	reply := (*fuse.OutHeader)(unsafe.Pointer(&b.out))
	*reply = fuse.OutHeader{Length: uint32(unsafe.Sizeof(*reply)), Status: -int32(status), Unique: header.Unique}
	return b.out[:reply.Length]
}

// watch adds a worker when requests are waiting and the others are stuck, or
// are fewer than the CPUs. It runs only while the connection is in use.
func (c *conn) watch() {
	for {
		before := c.answered.Load()
		time.Sleep(stallTime)
		stuck := c.answered.Load() == before
		if c.free.Load() == 0 && (stuck || int(c.busy.Load()) < runtime.NumCPU()) && c.backlog() {
			c.addWorker()
		}
		if stuck && c.busy.Load() == 0 {
			// A request may have begun just before the flag was cleared.
			if c.watched.Store(false); c.busy.Load() == 0 || c.watched.Swap(true) {
				return
			}
		}
	}
}

func (c *conn) backlog() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}}, 0)
	return n > 0 && !c.stopping.Load()
}
