package storage

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// LostAndFound returns a new place in the state directory dir for what a repair
// takes out of use. It does not exist yet, and wtfs never deletes it.
func LostAndFound(dir string) string {
	return filepath.Join(dir, "lost+found", time.Now().UTC().Format("2006-01-02T15.04.05.000"))
}

// Salvage opens a state directory whose journal is damaged, with as much of the
// journal as is sound. What it no longer accounts for goes to the directory keep.
// The caller ends with Journal.Salvaged.
func Salvage(dir, keep string) (*Storage, error) {
	if err := os.MkdirAll(keep, 0o700); err != nil {
		return nil, err
	}
	j, err := journal.Salvage(filepath.Join(dir, journalDir), filepath.Join(keep, journalDir))
	if err != nil {
		return nil, err
	}
	layers, err := overlay.OpenStore(j, filepath.Join(dir, layersDir), func() {})
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	s := &Storage{j, layers}
	if err := layers.Salvage(filepath.Join(keep, layersDir)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}
