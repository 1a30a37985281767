package crash_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestKillServer(t *testing.T) {
	t.Parallel()
	newTrial(t, rig.New(t), serverDies, nil).run()
}

func TestKillEverything(t *testing.T) {
	t.Parallel()
	newTrial(t, rig.New(t), allDie, nil).run()
}

func TestKillPower(t *testing.T) {
	t.Parallel()
	r, d := onDisk(t, 512)
	newTrial(t, r, powerFails, d).run()
}

type disaster int

const (
	serverDies disaster = iota
	allDie
	powerFails
)

// A trial is rounds of random calls, each with a disaster at a random moment.
// In some a fork, a checkpoint or a restore is under way too.
type trial struct {
	*testing.T
	r         *rig.Repo
	disaster  disaster
	disk      *disk
	rng       *rand.Rand
	top, view string
	daemon    api.Daemon
	workers   []*worker

	label  string   // of the checkpoint to restore, if there is one
	saved  [][]tree // what it may hold of each worker
	took   map[string]time.Duration
	counts map[string]int
	stalls []time.Duration
}

func newTrial(t *testing.T, r *rig.Repo, what disaster, d *disk) *trial {
	tr := &trial{
		T: t, r: r, disaster: what, disk: d, rng: rand.New(rand.NewPCG(*seed, 0)), top: r.Sandbox("a"),
		took: map[string]time.Duration{}, counts: map[string]int{},
	}
	for i := range uint64(3) {
		w := &worker{
			name: fmt.Sprint("w", i), rng: rand.New(rand.NewPCG(*seed, i+1)), fsyncs: what == powerFails,
			now: tree{map[string]int{}, map[int]inode{}}, safe: map[int]int{},
		}
		rig.Must(t, os.Mkdir(tr.top+"/"+w.name, 0o755))
		tr.workers = append(tr.workers, w)
	}
	tr.view, tr.daemon = r.WTFS("view", "a"), r.Daemon()
	tr.makeDurable()
	return tr
}

func (tr *trial) run() {
	for round := range *kills {
		command := tr.commandFor(round)
		if tr.round(command); tr.Failed() {
			tr.Fatalf("in round %d, with %q, and -seed %d", round, command, *seed)
		}
	}
	tr.fsck()
	if log := rig.Read(tr, state(tr.r, api.LogFile)); strings.Contains(log, "File exists") {
		tr.Error("a stale lock was in the daemon's way")
	}
	calls := 0
	for _, w := range tr.workers {
		calls += w.calls
	}
	tr.Logf("%d kills, %d calls that returned; commands: %v", *kills, calls, tr.counts)
	if slices.Sort(tr.stalls); len(tr.stalls) > 0 {
		at := func(percent int) time.Duration {
			return tr.stalls[(len(tr.stalls)-1)*percent/100].Round(time.Millisecond)
		}
		tr.Logf("longest call per takeover: median %v, 99th percentile %v, worst %v", at(50), at(99), at(100))
	}
}

// commandFor thins the commands out after the first rounds, since they are slow.
func (tr *trial) commandFor(round int) []string {
	switch {
	case round >= 10 && round%10 >= 5:
		return nil
	case round%5 == 1:
		return []string{"checkpoint", "a", fmt.Sprint("c", round)}
	case round%5 == 3:
		return []string{"fork", "a", fmt.Sprint("f", round)}
	case round%5 == 4 && tr.label != "":
		return []string{"restore", "a", tr.label}
	}
	return nil
}

func (tr *trial) round(command []string) {
	view, daemon := tr.view, tr.daemon
	restoring := slices.Contains(command, "restore")
	for _, w := range tr.workers {
		w.begin()
	}
	stop := tr.work(view, !restoring)
	window, succeeded := 40*time.Millisecond, func() bool { return false }
	if command != nil {
		window, succeeded = tr.start(command)
	}
	time.Sleep(time.Duration(tr.rng.Int64N(int64(window))))
	var failed []error
	var done bool
	tr.strike(daemon, func() { done, failed = succeeded(), stop() })
	rig.Eventually(tr, "the server to die", func() bool { return !rig.Alive(daemon.PID) })
	if tr.disaster == powerFails {
		tr.r.WTFS("path", "a") // with no dead mount, 'daemon status' starts nothing
	}
	tr.daemon = tr.r.Daemon()

	if tr.disaster == serverDies && !restoring {
		tr.stalls = append(tr.stalls, slices.MaxFunc(tr.workers, func(a, b *worker) int { return int(a.stall - b.stall) }).stall)
	}
	for i, w := range tr.workers {
		states := tr.promised(w, failed[i])
		if restoring {
			states = tr.promisedByRestore(i, done)
		}
		tr.settle(w, view, states)
	}
	if tr.disaster == serverDies { // otherwise the mounts are new, with nothing cached
		tr.r.WTFS("view", "a", "--close")
		tr.r.WTFS("view", "a")
		for _, w := range tr.workers {
			tr.expect(w, view, []tree{w.now}, exactly)
		}
	}
	if command != nil {
		tr.checkCommand(command, done)
		tr.r.Git(tr.top, "status", "--porcelain")
	}
}

// work starts the workers, and a reader who keeps the kernel's locks in the
// view busy. The function that it returns stops them, and returns their errors.
func (tr *trial) work(view string, write bool) (stop func() []error) {
	var stopping atomic.Bool
	var running sync.WaitGroup
	failed := make([]error, len(tr.workers))
	for i, w := range tr.workers {
		running.Go(func() {
			for last := !write; !last && failed[i] == nil; {
				last = stopping.Load() // so one call begins after the disaster
				failed[i] = w.step(tr.top)
			}
		})
	}
	if tr.disaster == serverDies {
		running.Go(func() {
			for !stopping.Load() {
				_, _ = readTree(view + "/w0") // names come and go under it
			}
		})
	}
	if write && tr.rng.IntN(3) == 0 {
		running.Go(func() { tr.floodJournal(&stopping) })
	}
	if tr.disaster == powerFails {
		rng := rand.New(rand.NewPCG(*seed, tr.rng.Uint64()))
		running.Go(func() {
			for ; !stopping.Load(); time.Sleep(5 * time.Millisecond) {
				writeBackSomething(state(tr.r), rng)
			}
		})
	}
	return func() []error {
		stopping.Store(true)
		rig.Must(tr, background(tr, func() error { running.Wait(); return nil })())
		return failed
	}
}

// floodJournal makes large records, so that disasters meet Badger in the middle
// of starting a log, of flushing one, and of compaction.
func (tr *trial) floodJournal(stopping *atomic.Bool) {
	for i := 0; !stopping.Load(); i++ {
		err := unix.Setxattr(tr.top+"/README", fmt.Sprint("user.", i%2), make([]byte, 60<<10), 0)
		if err != nil && tr.disaster == serverDies {
			tr.Errorf("setxattr: %v", err)
		}
		if err != nil {
			return
		}
	}
}

// writeBackSomething does what the kernel may at any time: it writes some part
// of some file to the disk, ahead of the rest.
func writeBackSomething(dir string, rng *rand.Rand) {
	var names []string
	_ = filepath.WalkDir(dir+[]string{"/journal", "/layers"}[rng.IntN(2)], func(path string, _ fs.DirEntry, _ error) error {
		names = append(names, path)
		return nil
	})
	_ = withFile(names[rng.IntN(len(names))], os.O_RDONLY, func(f *os.File) error { // it may be gone
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return f.Sync() // commits ext4's own journal
		}
		return unix.SyncFileRange(int(f.Fd()), int64(rng.IntN(8))<<12, int64(rng.IntN(8))<<12, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	})
}

// start starts a command, and returns a time that is likely to cover its run.
func (tr *trial) start(command []string) (window time.Duration, succeeded func() bool) {
	verb, began := command[0], time.Now()
	p := tr.r.Start(tr.r.Dir, append([]string{"wtfs"}, command...)...)
	if tr.took[verb] == 0 { // the first of each kind is timed, and so finishes
		p.Wait()
		tr.took[verb] = time.Since(began)
	}
	return tr.took[verb] * 3 / 2, func() bool {
		if tr.disaster == powerFails {
			p.Kill()
		}
		if p.Wait() != 0 && tr.disaster != powerFails && !strings.Contains(p.Output(), "the daemon died") {
			tr.Errorf("wtfs %q: %s", command, p.Output())
		}
		return p.Wait() == 0
	}
}

// strike calls stop when those who use the daemon have met the disaster.
func (tr *trial) strike(d api.Daemon, stop func()) {
	switch tr.disaster {
	case serverDies:
		signal(tr, d.PID, syscall.SIGKILL)
		stop()
	case allDie:
		signal(tr, d.SupervisorPID, syscall.SIGSTOP)
		signal(tr, d.PID, syscall.SIGKILL)
		signal(tr, d.SupervisorPID, syscall.SIGKILL)
		stop()
	case powerFails:
		tr.disk.cutPower(d, stop)
	}
}

// promised returns the states that a worker's directory may be in.
func (tr *trial) promised(w *worker, failed error) []tree {
	switch {
	case tr.disaster == powerFails:
		return w.past[w.barrier:]
	case failed == nil:
		return []tree{w.now}
	case tr.disaster == serverDies:
		tr.Errorf("%s got an error: %v", w.name, failed)
	}
	return w.past[len(w.past)-2:]
}

func (tr *trial) promisedByRestore(i int, done bool) []tree {
	w := tr.workers[i]
	clear(w.safe)
	if done && tr.disaster != powerFails {
		return tr.saved[i]
	}
	return append(slices.Clone(tr.saved[i]), w.now)
}

// settle checks a worker's directory, and has the worker go on from what is there.
func (tr *trial) settle(w *worker, view string, states []tree) {
	if tr.disaster != powerFails {
		w.now = tr.expect(w, tr.top, states, exactly)
		tr.expect(w, view, []tree{w.now}, exactly) // what it has cached must not be stale
		return
	}
	w.now = tr.expect(w, tr.top, states, w.afterPowerCut)
	clear(w.safe)
	for _, id := range w.now.names {
		w.safe[id] = len(w.now.inodes[id].data) // it has come from the disk
	}
}

func (tr *trial) expect(w *worker, top string, states []tree, sameData func(int, string, string) bool) tree {
	now, err := w.match(top, states, sameData)
	if err != nil {
		tr.Error(err)
		return w.now
	}
	return now
}

// checkCommand wants a command to have taken effect wholly or not at all, and
// wholly if it said so and the power stayed on.
func (tr *trial) checkCommand(command []string, done bool) {
	verb, name := command[0], command[2]
	tr.counts[verb+map[bool]string{true: " finished", false: " cut short"}[done]]++
	there := true
	switch verb {
	case "fork":
		there = tr.checkFork(name)
	case "checkpoint":
		there = tr.keepCheckpoint(name)
	}
	if done && !there && tr.disaster != powerFails {
		tr.Errorf("the %s %s is lost", verb, name)
	}
}

func (tr *trial) checkFork(name string) bool {
	if tr.r.States()[name] == "" {
		if branch := tr.r.Git(tr.r.Dir, "branch", "--list", "task/"+name); branch != "" && tr.disaster != powerFails {
			tr.Errorf("half a fork has left the branch %s", branch)
		}
		return false
	}
	top := tr.r.WTFS("path", name)
	for _, w := range tr.workers {
		if tr.disaster == powerFails {
			tr.expect(&worker{name: w.name}, top, w.past, new(worker).afterPowerCut)
		} else {
			tr.expect(w, top, w.past, exactly)
		}
	}
	tr.r.Git(top, "status", "--porcelain")
	tr.r.WTFS("rm", "--force", "--purge", name)
	tr.makeDurable()
	return true
}

// keepCheckpoint makes a checkpoint the one to restore, and deletes the others.
func (tr *trial) keepCheckpoint(label string) bool {
	list := rig.JSON[[]api.Checkpointed](tr.r, "checkpoint", "a", "--list")
	if !slices.ContainsFunc(list, func(c api.Checkpointed) bool { return c.Label == label }) {
		return false
	}
	tr.label, tr.saved = label, nil
	for _, w := range tr.workers {
		tr.saved = append(tr.saved, w.past)
	}
	for _, c := range list {
		if c.Label != label {
			tr.r.WTFS("checkpoint", "a", c.Label, "--delete")
		}
	}
	tr.makeDurable()
	return true
}

func (tr *trial) makeDurable() {
	if tr.disk != nil {
		tr.disk.sync()
	}
}

// fsck may find only what a power cut does to bytes that nobody had synced.
func (tr *trial) fsck() {
	var result api.Checked
	out := tr.r.Try(tr.r.Dir, "wtfs", "--json", "fsck", "--repair")
	if err := json.Unmarshal([]byte(out.Stdout), &result); err != nil || out.Code != 0 {
		tr.Fatalf("fsck: %+v", out)
	}
	for _, f := range result.Faults {
		if !f.Harmless && (tr.disaster != powerFails || !strings.Contains(f.What, " bytes")) {
			tr.Errorf("fsck: %+v", f)
		}
	}
	tr.r.Git(tr.r.Dir, "fsck", "--no-dangling")
}

// Nothing of git's has been synced here, and a copy-up has moved bytes that were safe.
func TestAPowerCutJustAfterNew(t *testing.T) {
	t.Parallel()
	r, d := onDisk(t, 128)
	d.sync()
	top := r.Sandbox("a")
	r.Sh(top, `echo one > synced; sync synced; wtfs checkpoint a c; wtfs fork a b
		printf O | dd of=synced conv=notrunc; printf R | dd of=README conv=notrunc; mv src/a.c moved; sync .`)
	d.cutPower(r.Daemon(), func() {})
	rig.Equal(t, "states", fmt.Sprint(r.States()), "map[a:mounted b:mounted]")
	rig.Equal(t, "files", strings.ToLower(r.Sh(top, "cat synced README moved")), "one\nread me\nint a;")
	rig.Equal(t, "the fork's status", r.Git(top+"/../b", "status", "--porcelain"), "?? synced")
	r.WTFS("restore", "a", "c")
	rig.Equal(t, "the checkpoint's status", r.Git(top, "status", "--porcelain"), "?? synced")
	r.Sh(r.Dir, "wtfs fsck; git fsck --no-dangling; git gc -q --prune=now")
}
