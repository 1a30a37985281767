package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Sync returns once every commit that returned before it would survive a power
// cut. Concurrent callers share the work.
//
// Badger's own Sync covers only the current memtable's log, and no directory.
// This one flushes every log, oldest first, through the file rather than the
// mapping: the page cache is the same.
func (j *Journal) Sync() error {
	j.mu.Lock()
	err := j.drainIntake()
	wanted := j.version.Load()
	j.mu.Unlock()
	if err != nil {
		return fmt.Errorf("sync journal: %w", err)
	}
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.synced >= wanted {
		return nil
	}
	if j.closed {
		return fs.ErrClosed
	}
	covered := j.version.Load()
	if err := j.syncLogs(); err != nil {
		return fmt.Errorf("sync journal: %w", err)
	}
	j.synced = covered
	// The mark needs no sync of its own, nor even to succeed: an old one is still true.
	_, _ = j.mark.WriteAt(fmt.Appendf(nil, "%020d\n", covered), 0)
	return nil
}

// syncDelay bounds the commits that a power cut can take, as ext4's commit interval does.
const syncDelay = 5 * time.Second

// restDelay lets Badger write out a memtable that the sync may have filled.
const restDelay = time.Second

// syncLater also lets the journal rest, if no more commits come.
func (j *Journal) syncLater() {
	if j.syncDue.Load() || j.syncDue.Swap(true) {
		return
	}
	time.AfterFunc(syncDelay, func() {
		j.syncDue.Store(false)
		if err := j.Sync(); err != nil && !errors.Is(err, fs.ErrClosed) {
			log.Print(err)
		}
		synced := j.version.Load()
		time.AfterFunc(restDelay, func() {
			if !j.rest(synced) {
				j.syncLater()
			}
		})
	})
}

// markFile has the number of a transaction that is known to be durable. It lies
// outside the journal's directory, so that it outlasts the loss of that.
func markFile(dir string) string { return filepath.Clean(dir) + ".synced" }

// readMark returns 0 if there is no readable mark, which claims nothing.
func readMark(dir string) uint64 {
	text, _ := os.ReadFile(markFile(dir))
	if version, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		return version
	}
	return 0
}

func (j *Journal) syncLogs() error {
	logs, err := files(j.dir.Name(), ".mem")
	if err != nil {
		return err
	}
	for _, name := range logs {
		// A log is deleted only after its table has been synced.
		if err := syncFile(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return j.dir.Sync()
}

func syncFile(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fdatasync(int(f.Fd())), f.Close())
}

// files lists Badger's files with the given extensions, oldest first.
func files(dir string, extensions ...string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, e := range entries {
		if slices.Contains(extensions, filepath.Ext(e.Name())) {
			names = append(names, filepath.Join(dir, e.Name()))
		}
	}
	// The numbers outgrow their five digits.
	slices.SortStableFunc(names, func(a, b string) int { return len(a) - len(b) })
	return names, err
}
