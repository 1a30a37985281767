// Package storage is a repository's state directory as a whole: its format
// version, its journal and its layers.
package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// Format is the version of the on-disk format.
const Format = 1

// A Storage is an open state directory.
type Storage struct {
	Journal *journal.Journal
	Layers  *overlay.Store
}

// Open opens the state directory dir. It calls reclaim when the disk is full.
func Open(dir string, reclaim func()) (*Storage, error) {
	if err := checkFormat(filepath.Join(dir, "format")); err != nil {
		return nil, err
	}
	j, err := journal.Open(filepath.Join(dir, "journal"))
	if err != nil {
		return nil, err
	}
	layers, err := overlay.OpenStore(j, filepath.Join(dir, "layers"), reclaim)
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return &Storage{j, layers}, nil
}

func checkFormat(name string) error {
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return renameio.WriteFile(name, fmt.Appendf(nil, "%d\n", Format), 0o600)
	}
	if err != nil {
		return err
	}
	if version, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || version != Format {
		return fmt.Errorf("this repository's sandboxes are in format %q, and this wtfs reads format %d; install a newer wtfs", strings.TrimSpace(string(text)), Format)
	}
	return nil
}

// Close makes the journal durable and closes it.
func (s *Storage) Close() error { return errors.Join(s.Layers.Close(), s.Journal.Close()) }
