package posix_test

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

var (
	dataSeed  = flag.Uint64("data.seed", 1, "seed of the random reads and writes")
	dataSteps = flag.Int("data.steps", 1500, "number of random reads and writes")
)

// maxData spans more than one FUSE request, and more than one chunk of a copy-up.
const maxData = 2_500_000

// An exerciser does to a file and to a slice the same random things, as fsx does.
type exerciser struct {
	t      *testing.T
	random *rand.Rand
	bytes  *rand.ChaCha8
	file   *os.File
	maker  *os.File // if set, the same file, which takes the writes
	want   []byte
	steps  []string
}

func newExerciser(t *testing.T) *exerciser {
	x := &exerciser{t: t, random: rand.New(rand.NewPCG(*dataSeed, 0)), bytes: rand.NewChaCha8([32]byte{})}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("-data.seed=%d failed at step %d, after %q", *dataSeed, len(x.steps), x.steps[max(0, len(x.steps)-20):])
		}
	})
	return x
}

func (x *exerciser) noise(n int) []byte {
	p := make([]byte, n)
	_, _ = x.bytes.Read(p) // it never fails
	return p
}

// span favours short runs and the edges of pages.
func (x *exerciser) span() (off, n int) {
	off, n = x.random.IntN(min(len(x.want)+100_000, maxData)), 1+x.random.IntN(1<<x.random.IntN(22))
	if x.random.IntN(3) == 0 {
		off &^= 4095
	}
	return off, min(n, maxData-off)
}

func (x *exerciser) grow(size int) {
	x.want = append(x.want, make([]byte, max(0, size-len(x.want)))...)
}

func (x *exerciser) compare(f *os.File, want []byte, off, n int) {
	x.t.Helper()
	got := make([]byte, n)
	n, _ = f.ReadAt(got, int64(off)) // a failure leaves it short
	if want = want[min(off, len(want)):min(off+len(got), len(want))]; !bytes.Equal(got[:n], want) {
		x.t.Fatalf("%s: the %d bytes read at %d are not the %d wanted", f.Name(), n, off, len(want))
	}
}

// mapped passes use the part of a span that exists, mapped and in the model.
func (x *exerciser) mapped(off, n int, use func(memory, want []byte)) error {
	if n = min(n, len(x.want)-off); n <= 0 {
		return nil
	}
	start := off &^ (os.Getpagesize() - 1)
	memory, err := unix.Mmap(int(x.file.Fd()), int64(start), off+n-start, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	use(memory[off-start:], x.want[off:off+n])
	return errors.Join(unix.Msync(memory, unix.MS_SYNC), unix.Munmap(memory)) // Linux 6.12 does not wait at munmap
}

func (x *exerciser) allocate(mode uint32, off, n int) error {
	if mode&unix.FALLOC_FL_KEEP_SIZE == 0 {
		x.grow(off + n)
	}
	if mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) != 0 {
		clear(x.want[min(off, len(x.want)):min(off+n, len(x.want))])
	}
	return unix.Fallocate(int(x.file.Fd()), mode, int64(off), int64(n))
}

var dataOperations = []struct {
	name string
	do   func(x *exerciser, off, n int) error
}{
	{"read", func(x *exerciser, off, n int) error { x.compare(x.file, x.want, off, n); return nil }},
	{"read afresh", func(x *exerciser, off, n int) error {
		dropPages(x.t, x.file)
		x.compare(x.file, x.want, off, n)
		return nil
	}},
	{"write", func(x *exerciser, off, n int) error {
		x.grow(off + n)
		copy(x.want[off:], x.noise(n))
		_, err := cmp.Or(x.maker, x.file).WriteAt(x.want[off:off+n], int64(off))
		return err
	}},
	{"truncate", func(x *exerciser, off, n int) error {
		x.grow(off + n - 1)
		x.want = x.want[:off+n-1]
		return x.file.Truncate(int64(len(x.want)))
	}},
	{"load", func(x *exerciser, off, n int) error {
		return x.mapped(off, n, func(memory, want []byte) { rig.Equal(x.t, "the mapping is right", bytes.Equal(memory, want), true) })
	}},
	{"store", func(x *exerciser, off, n int) error {
		return x.mapped(off, n, func(memory, want []byte) { copy(want, x.noise(len(want))); copy(memory, want) })
	}},
	{"allocate", func(x *exerciser, off, n int) error { return x.allocate(uint32(n)&unix.FALLOC_FL_KEEP_SIZE, off, n) }},
	{"zero", func(x *exerciser, off, n int) error {
		return x.allocate(unix.FALLOC_FL_ZERO_RANGE|uint32(n)&unix.FALLOC_FL_KEEP_SIZE, off, n)
	}},
	{"punch", func(x *exerciser, off, n int) error {
		return x.allocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, n)
	}},
	{"skip a hole", func(x *exerciser, off, _ int) error {
		data, err := x.file.Seek(int64(off), unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			data, err = int64(len(x.want)), nil
		}
		if err == nil && off < len(x.want) && bytes.Count(x.want[off:data], []byte{0}) != int(data)-off {
			err = fmt.Errorf("the hole up to %d has data in it", data)
		}
		return err
	}},
}

func (x *exerciser) step() {
	op := dataOperations[x.random.IntN(len(dataOperations))]
	off, n := x.span()
	x.steps = append(x.steps, fmt.Sprint(op.name, " ", off, "+", n))
	rig.Must(x.t, op.do(x, off, n))
	if size := lstat(x.t, x.file.Name()).Size; size != int64(len(x.want)) || x.t.Failed() {
		x.t.Fatalf("got a size of %d, want %d", size, len(x.want))
	}
}

func (x *exerciser) compareAll(name string, want []byte) {
	x.t.Helper()
	f := open(x.t, name, os.O_RDONLY)
	x.compare(f, want, 0, len(want)+1)
	rig.Must(x.t, f.Close())
}

func TestRandomData(t *testing.T) {
	cases{
		"OneFile": func(t *testing.T, dir string) {
			x := newExerciser(t)
			x.file, x.want = open(t, dir+"/file", os.O_RDWR), []byte(baseFiles["file"])
			x.run(*dataSteps)
		},
		"WrittenByItsMaker": func(t *testing.T, dir string) {
			x := newExerciser(t)
			x.maker = open(t, dir+"/new", os.O_WRONLY|os.O_CREATE|os.O_EXCL)
			x.file = open(t, dir+"/new", os.O_RDWR)
			x.run(*dataSteps / 2)
		},
	}.run(t, disk, public, owner)
}

func (x *exerciser) run(steps int) {
	for range steps {
		x.step()
	}
	dropPages(x.t, x.file)
	x.compareAll(x.file.Name(), x.want)
}

// follow makes a file and writes lines to it, while others read it as tail -f does.
func follow(t *testing.T, name string, followed ...string) {
	maker, want := open(t, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL), bytes.Repeat([]byte("a line\n"), 1000)
	var done atomic.Bool
	var followers sync.WaitGroup
	defer followers.Wait()
	defer done.Store(true)
	for _, path := range followed {
		f := open(t, path, os.O_RDONLY)
		followers.Go(func() {
			var got bytes.Buffer
			var err error
			for last := false; !last && err == nil; {
				last = done.Load()
				_, err = got.ReadFrom(f)
			}
			if err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Errorf("%s: got %d bytes, %d of them NUL, and %v; want the %d written", path, got.Len(), bytes.Count(got.Bytes(), []byte{0}), err, len(want))
			}
		})
	}
	for line := range bytes.Lines(want) {
		_, err := maker.Write(line)
		rig.Must(t, err)
	}
}

func TestFollowingAFileThroughAView(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top, view := r.Sandbox("a"), r.WTFS("view", "a")
	follow(t, top+"/log", view+"/log", view+"/log")
}

// Each write waits for the follower's page, which waits for a READ. That must end
// when nobody serves the follower's view any more.
func TestUnmountingEndsAWriteThatIsFollowed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	for round := range 6 {
		followed, unmount := top, []string{"unmount", "--force", "a"}
		if round%2 == 1 {
			followed, unmount = r.WTFS("view", "a"), []string{"view", "--close", "a"}
		}
		name := fmt.Sprint("/log", round)
		writer := r.Start(r.Dir, "sh", "-c", `set -C; exec 3>"$0"; echo ready; while echo line >&3; do :; done`, top+name)
		writer.Await(t, "ready")
		follower := r.Start(r.Dir, "sh", "-c", `exec <"$0"; echo ready; exec perl -e 'while (defined sysread STDIN, $_, 9999) {}'`, followed+name)
		follower.Await(t, "ready")
		r.WTFS(unmount...)
		r.WTFS("unmount", "--force", "a")
		rig.Equal(t, "the writer's status", writer.Wait(), 0)
		follower.Kill()
		r.WTFS("mount", "a")
	}
}

// A new file's maker may write past the page cache, which others still use.
func TestAMakersWrites(t *testing.T) {
	cases{
		"ReachFollowers": func(t *testing.T, dir string) {
			follow(t, dir+"/new", dir+"/new", dir+"/new")
		},
		"DropSetuid": func(t *testing.T, dir string) {
			maker, err := os.OpenFile(dir+"/new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700|os.ModeSetuid)
			rig.Must(t, err)
			_, err = maker.WriteString("text")
			rig.Must(t, errors.Join(err, maker.Close()))
			var st unix.Statx_t // asking for the mode alone is answered from the kernel's cache
			rig.Must(t, unix.Statx(unix.AT_FDCWD, dir+"/new", 0, unix.STATX_MODE, &st))
			rig.Equal(t, "setuid", st.Mode&unix.S_ISUID != 0, os.Getuid() == 0 && here != owner)
		},
	}.run(t, disk, public, owner)
}

// The file stays open while its layer freezes under it. A view must show each
// change at once, and a fork none that came after it.
func TestRandomDataAcrossForks(t *testing.T) {
	t.Parallel()
	r, x := rig.New(t), newExerciser(t)
	x.want = x.noise(maxData / 2)
	r.Commit(r.Dir, map[string]string{"data": string(x.want)})
	name := "0"
	top, view := r.Sandbox(name), r.WTFS("view", name)
	x.file = open(t, top+"/data", os.O_RDWR)
	for round := 1; len(x.steps) < *dataSteps/3; round++ {
		fork := fmt.Sprint(round)
		forkTop, forked := r.WTFS("fork", name, fork), slices.Clone(x.want)
		x.steps = append(x.steps, "fork")
		for range 1 << x.random.IntN(8) {
			x.step()
			x.compareAll(view+"/data", x.want)
		}
		x.compareAll(forkTop+"/data", forked)
		if round%2 == 0 {
			rig.Must(t, x.file.Close())
			name, fork, x.want = fork, name, forked
			x.file, view = open(t, forkTop+"/data", os.O_RDWR), r.WTFS("view", name)
		}
		r.WTFS("rm", "--force", "--purge", fork)
		dropPages(t, x.file)
		x.compareAll(x.file.Name(), x.want)
	}
}
