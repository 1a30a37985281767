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

// What the state directory holds.
const (
	formatFile = "format"
	journalDir = "journal"
	layersDir  = "layers"
)

// A Storage is an open state directory.
type Storage struct {
	Journal *journal.Journal
	Layers  *overlay.Store
}

// Open opens the state directory dir. It calls reclaim when the disk is full.
func Open(dir string, reclaim func()) (*Storage, error) {
	if err := checkFormat(dir); err != nil {
		return nil, err
	}
	j, err := journal.Open(filepath.Join(dir, journalDir))
	if err != nil {
		return nil, advise(err)
	}
	if err := checkNotForgotten(dir, j.Empty()); err != nil {
		return nil, errors.Join(advise(err), j.Close())
	}
	layers, err := overlay.OpenStore(j, filepath.Join(dir, layersDir), reclaim)
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return &Storage{j, layers}, nil
}

// Verify reads the whole journal of a state directory that is not open.
func Verify(dir string) error { return advise(Diagnose(dir)) }

// Diagnose is Verify without advice. It returns journal.ErrDamaged if Salvage is
// what it takes.
func Diagnose(dir string) error {
	if err := checkFormat(dir); err != nil {
		return err
	}
	empty, err := journal.Verify(filepath.Join(dir, journalDir))
	if err != nil {
		return err
	}
	return checkNotForgotten(dir, empty)
}

// checkNotForgotten catches a journal that was deleted along with its mark. No
// layer has a directory before its id has been synced.
func checkNotForgotten(dir string, journalIsEmpty bool) error {
	if !journalIsEmpty {
		return nil
	}
	if layers, _ := os.ReadDir(filepath.Join(dir, layersDir)); len(layers) > 0 {
		return fmt.Errorf("%w: it is empty, and there are files that it should know of", journal.ErrDamaged)
	}
	return nil
}

func advise(err error) error {
	if errors.Is(err, journal.ErrDamaged) {
		return fmt.Errorf("%w; nothing has been deleted, and 'wtfs fsck --repair' brings back what it can", err)
	}
	return err
}

func checkFormat(dir string) error {
	name := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return renameio.WriteFile(name, fmt.Appendf(nil, "%d\n", Format), 0o600, renameio.WithTempDir(dir))
	}
	if err != nil {
		return err
	}
	switch version, _ := strconv.Atoi(strings.Trim(string(text), "\ufeff \t\r\n")); {
	case version > Format:
		return fmt.Errorf("this repository's sandboxes are in format %d, and this wtfs reads format %d; install a newer wtfs", version, Format)
	case version < Format:
		name, _ = filepath.Abs(name)
		return fmt.Errorf("%s should hold the number of the sandboxes' format, and holds %.20q; if no newer wtfs has used them, delete it", name, text)
	}
	return nil
}

// Close makes the journal durable and closes it.
func (s *Storage) Close() error { return errors.Join(s.Layers.Close(), s.Journal.Close()) }
