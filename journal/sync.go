package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Sync returns once every commit that returned before it would survive a power
// cut. Concurrent callers share the work.
//
// Badger's own Sync covers only the current memtable's log, and no directory.
// This one flushes every log, oldest first, through the file rather than the
// mapping: the page cache is the same.
func (j *Journal) Sync() error {
	wanted := j.commits.Load()
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.synced > wanted {
		return nil
	}
	covered := j.commits.Load()
	if err := j.syncLogs(); err != nil {
		return fmt.Errorf("sync journal: %w", err)
	}
	j.synced = covered + 1
	return nil
}

func (j *Journal) syncLogs() error {
	logs, err := j.files(".mem")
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
func (j *Journal) files(extensions ...string) ([]string, error) {
	entries, err := os.ReadDir(j.dir.Name())
	var names []string
	for _, e := range entries {
		if slices.Contains(extensions, filepath.Ext(e.Name())) {
			names = append(names, filepath.Join(j.dir.Name(), e.Name()))
		}
	}
	return names, err
}
