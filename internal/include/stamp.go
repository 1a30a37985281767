package include

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A stamp is the stat data by which a change shows. It has no device number,
// which can change at a reboot.
type stamp struct {
	Ino                uint64
	Size, Mtime, Ctime int64
	Mode               uint32
}

func stampOf(st *unix.Stat_t) stamp {
	return stamp{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano(), st.Mode}
}

func (s stamp) kind() uint32 { return s.Mode & unix.S_IFMT }

func (s stamp) isDir() bool { return s.kind() == unix.S_IFDIR }

// coarsestTick is that of FAT's times.
const coarsestTick = int64(2 * time.Second)

// settle returns when any further change to the file would give it another ctime.
// One from the future needs no wait: a change would set it back.
func (s stamp) settle() {
	if age := time.Now().UnixNano() - s.Ctime; age > 2*coarsestTick || age < -coarsestTick {
		return
	}
	// A round time suggests a filesystem that keeps no finer ones.
	tick := int64(1)
	for tick < int64(time.Second) && s.Ctime%(tick*10) == 0 {
		tick *= 10
	}
	if tick == int64(time.Second) {
		tick = coarsestTick
	}
	var now unix.Timespec
	for unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) == nil && now.Nano() < s.Ctime+tick && now.Nano() > s.Ctime-2*coarsestTick {
		time.Sleep(time.Millisecond)
	}
}

// maxReads is how often a file that keeps changing is read.
const maxReads = 3

// readSteady calls read until an open file has stayed the same throughout, and
// reports whether it did and will show its next change.
func readSteady(f *os.File, read func(size int64) error) (st unix.Stat_t, steady bool, err error) {
	fd := int(f.Fd())
	for range maxReads {
		if err := unix.Fstat(fd, &st); err != nil {
			return st, false, err
		}
		before := stampOf(&st)
		if before.kind() != unix.S_IFREG {
			return st, false, unix.ENOENT
		}
		before.settle()
		written := openForWriting(fd)
		var after unix.Stat_t
		if err := errors.Join(read(st.Size), unix.Fstat(fd, &after)); err != nil {
			return st, false, err
		}
		if stampOf(&after) == before {
			return st, !written, nil
		}
	}
	return st, false, nil
}

// openForWriting reports whether any process has the file open or mapped for
// writing, which is when fcntl(2) refuses a read lease. Where there are no
// leases, or the file is another user's, it cannot tell.
func openForWriting(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // closing would do it too
	}
	return errors.Is(err, unix.EAGAIN)
}
