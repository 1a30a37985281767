package crash_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// fill writes to a file until that fails, and returns how much it took.
func fill(t testing.TB, name string) (size int64) {
	t.Helper()
	err := withFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, func(f *os.File) error {
		for chunk := make([]byte, 1<<20); ; {
			n, err := f.Write(chunk)
			if size += int64(n); err != nil && len(chunk) == 4096 {
				return err
			} else if err != nil {
				chunk = chunk[:4096]
			}
		}
	})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling %s: got %v, want ENOSPC", name, err)
	}
	return size
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	for _, outsider := range []bool{false, true} {
		t.Run(map[bool]string{false: "filled by a sandbox", true: "filled by something else too"}[outsider], func(t *testing.T) {
			t.Parallel()
			r, d := onDisk(t, 128)
			full, other := r.Sandbox("full"), r.Sandbox("other")
			rig.Write(t, other+"/work", "work")
			server := r.Daemon().PID
			size := fill(t, full+"/big")
			topUp := func() {
				if outsider {
					fill(t, d.point+"/outside")
				}
			}
			topUp()
			for what, err := range map[string]error{
				"a write":   os.WriteFile(other+"/more", make([]byte, 1<<20), 0o644),
				"a copy-up": withFile(other+"/README", os.O_WRONLY, func(f *os.File) error { _, err := f.Write(make([]byte, 1<<20)); return err }),
			} {
				if !errors.Is(err, syscall.ENOSPC) {
					t.Errorf("%s: got %v, want ENOSPC", what, err)
				}
			}
			r.Fails(1, "no space left", "new", "third")
			rig.Equal(t, "a cold read", rig.Read(t, other+"/src/a.c"), "int a;\n")
			rig.Must(t, os.Remove(other+"/src/b.c"))
			rig.Equal(t, "the server", r.Daemon().PID, server)

			for _, restart := range []func(){func() { killServer(r) }, r.KillDaemon, func() { r.WTFS("daemon", "stop") }} {
				restart()
				r.WTFS("list")
				rig.Equal(t, "files", r.Sh(other, "cat work README src/lib/c.c; stat -c %s "+full+"/big"), fmt.Sprint("workread me\nint c;\n", size))
			}
			topUp()
			r.WTFS("rm", "--force", "--purge", "full")
			rig.Must(t, os.RemoveAll(d.point+"/outside"))
			rig.Must(t, os.WriteFile(other+"/more", make([]byte, size/2), 0o644))
			r.WTFS("fsck")
		})
	}
}

func TestDeletingAFileOnAFullDiskMakesRoom(t *testing.T) {
	t.Parallel()
	r, _ := onDisk(t, 96)
	top := r.Sandbox("a")
	size := fill(t, top+"/big")
	rig.Must(t, os.Remove(top+"/big"))
	rig.Eventually(t, "room", func() bool { return os.WriteFile(top+"/next", make([]byte, size/2), 0o644) == nil })
}

func TestRemovedSandboxesWithoutWorkMakeRoomFirst(t *testing.T) {
	t.Parallel()
	r, _ := onDisk(t, 128)
	top := r.Sandbox("a")
	for name, file := range map[string]string{"idle": "ignored.o", "working": "draft"} {
		r.Sh(r.Sandbox(name), "head -c 16M /dev/zero >"+file)
		r.WTFS("rm", "--force", name)
	}
	rig.Contains(t, "with room", r.WTFS("list", "--removed"), "idle")
	fill(t, top+"/big")
	r.WTFS("rm", "--force", "--purge", "a")
	r.Fails(1, "no removed sandbox", "undelete", "idle")
	rig.Equal(t, "the work", len(rig.Read(t, r.WTFS("undelete", "working")+"/draft")), 16<<20)
}

// A footprint is what a daemon takes.
type footprint struct{ DiskKiB, MemoryKiB, Threads, Descriptors int }

func procStatus(t testing.TB, pid int, field string) int {
	_, rest, _ := strings.Cut(rig.Read(t, fmt.Sprintf("/proc/%d/status", pid)), field+":")
	n, err := strconv.Atoi(strings.Fields(rest)[0])
	rig.Must(t, err)
	return n
}

func measure(r *rig.Repo) (f footprint) {
	d := r.Daemon()
	for _, pid := range []int{d.PID, d.SupervisorPID} {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		rig.Must(r.T, err)
		f.MemoryKiB += procStatus(r.T, pid, "RssAnon")
		f.Threads += procStatus(r.T, pid, "Threads")
		f.Descriptors += len(fds)
	}
	// du fails if a file goes while it looks, and still prints the sum.
	_, err := fmt.Sscan(r.Try(r.Dir, "du", "-sk", ".git").Stdout, &f.DiskKiB)
	rig.Must(r.T, err)
	return f
}

// wantFlat repeats a step, and compares the daemon after a fifth of the run with
// the daemon at its end. The slack is the swing of Badger's logs and levels and
// of Go's heap, so only the long runs can show a slow leak of disk or memory.
func wantFlat(r *rig.Repo, short, full int, step func(i int)) {
	n := map[bool]int{false: short, true: full}[*long]
	var early footprint
	for i := range n {
		if step(i); i == n/5 {
			early = measure(r)
		}
	}
	rig.Eventually(r.T, "deleted files to be freed", func() bool { return len(contents(r)) <= 1 })
	late := measure(r)
	r.T.Logf("after %d: %+v; after %d: %+v", n/5, early, n, late)
	if late.DiskKiB > early.DiskKiB+24<<10 || late.MemoryKiB > 2*early.MemoryKiB+64<<10 || late.Threads > early.Threads+12 || late.Descriptors > early.Descriptors+16 {
		r.T.Error("the daemon has grown")
	}
}

func TestBoundedRewrites(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	wantFlat(r, 1000, 1_000_000, func(i int) { rig.Must(t, os.WriteFile(top+"/README", fmt.Append(nil, i), 0o644)) })
}

func TestBoundedFileCycles(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("a")
	wantFlat(r, 200, 100_000, func(i int) {
		dir := fmt.Sprint(top, "/", i)
		rig.Must(t, errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/f", []byte("x"), 0o644), os.Remove(dir+"/f"), syscall.Rmdir(dir)))
	})
}

func TestBoundedSandboxCycles(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("keeps-the-daemon")
	wantFlat(r, 12, 1000, func(i int) {
		name := fmt.Sprint("s", i)
		rig.Write(t, r.Sandbox(name)+"/README", name)
		r.WTFS("rm", "--force", "--purge", name)
	})
	rig.Equal(t, "what is left", r.Sh(r.Dir, "ls .git/worktrees | wc -l; ls .git/wtfs/sandboxes | wc -l; git for-each-ref | wc -l"), "1\n1\n3")
}

// coldFiles commits n files that all differ, and returns a function that reads
// the next of them in a sandbox.
func coldFiles(r *rig.Repo, n int) (readNext func(top string) (more bool)) {
	text := func(i int) string {
		return strings.Repeat("much the same, so that git stores deltas\n", 50) + strconv.Itoa(i)
	}
	var stream strings.Builder
	stream.WriteString("commit refs/heads/cold\ncommitter T <t@example.com> 0 +0000\ndata 0\nfrom refs/heads/main\n")
	for i := range n {
		fmt.Fprintf(&stream, "M 644 inline cold/%d\ndata %d\n%s\n", i, len(text(i)), text(i))
	}
	rig.Write(r.T, r.Base+"/stream", stream.String())
	r.Sh(r.Dir, "git fast-import --quiet < "+r.Base+"/stream")
	var next atomic.Int64
	return func(top string) bool {
		i := int(next.Add(1)) - 1
		if i < n {
			if got, err := os.ReadFile(fmt.Sprint(top, "/cold/", i)); err != nil || string(got) != text(i) {
				r.T.Errorf("cold/%d: got %d bytes and %v", i, len(got), err)
			}
		}
		return i < n
	}
}

func TestGCUnderColdReads(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const steps, perStep = 4, 150
	readNext := coldFiles(r, (steps+1)*perStep)
	tops := []string{r.Sandbox("a", "--from", "cold"), r.Sandbox("b", "--from", "cold")}
	for _, top := range tops {
		r.Git(top, "reset", "-q", "--soft", "main")
		r.Git(top, "read-tree", "main") // now nothing of the user's keeps the base
	}
	for _, script := range [steps]string{
		"git repack -adfq", "git branch -qD cold; git reflog expire --expire=now --all; git gc -q --prune=now",
		"git repack -adfq --depth=1", "git gc -q --aggressive --prune=now",
	} {
		wait := background(t, func() error {
			for i := range perStep {
				readNext(tops[i%2])
			}
			return nil
		})
		r.Sh(r.Dir, script)
		rig.Must(t, wait())
	}
	for readNext(tops[0]) {
	}
}

// The reads of one sandbox are counted while another's single write, which needs
// a large copy-up, has begun and not ended, and while a third is flooded.
func TestALargeCopyUpStallsNobody(t *testing.T) {
	r := rig.New(t)
	size := map[bool]int64{false: 192 << 20, true: 2 << 30}[*long]
	readNext := coldFiles(r, 3000)
	r.Sh(r.Dir, fmt.Sprintf("git checkout -q cold; head -c %d /dev/zero > big; git -c core.bigFileThreshold=1m -c core.compression=1 add big; git commit -q -m big; rm big", size))
	copier, reader, flooded := r.Sandbox("copier"), r.Sandbox("reader"), r.Sandbox("flooded")
	flood := r.Start(flooded, "sh", "-ec", "while :; do echo flooding; dd if=/dev/zero of=f bs=4k count=2000 status=none; done")
	flood.Await(t, "flooding")
	var copied atomic.Bool
	wait := background(t, func() error {
		defer copied.Store(true)
		return withFile(copier+"/big", os.O_WRONLY, func(f *os.File) error { _, err := f.WriteString("x"); return err })
	})
	target := fmt.Sprint("/", inodeOf(t, reader+"/big"))
	rig.Eventually(t, "the copy-up to begin", func() bool { return strings.Contains(strings.Join(contents(r), " ")+" ", target+" ") })
	reads := 0
	for !copied.Load() && readNext(reader) {
		reads++
	}
	rig.Eventually(t, "the copy-up to end", copied.Load)
	rig.Must(t, wait())
	peak := procStatus(t, r.Daemon().PID, "VmHWM")
	t.Logf("%d cold reads during the copy-up of %d MiB; the server's peak memory was %d MiB", reads, size>>20, peak>>10)
	if reads < 2 { // the first returns in the end even if it is stalled
		t.Error("the reads waited for the copy-up")
	}
	if int64(peak)<<10 >= size {
		t.Error("the server may have held the whole file")
	}
}
