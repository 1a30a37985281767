package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// salvagingFile exists while a salvage is unfinished.
func salvagingFile(dir string) string { return filepath.Clean(dir) + ".salvaging" }

// Salvage opens a damaged journal: with the commits that come before the damage,
// or with none if a table is bad, since a table has a part of many. It first
// copies the journal as it is to the new directory keep. The journal counts as
// damaged until Salvaged, so that a repair that is cut short is begun again.
func Salvage(dir, keep string) (*Journal, error) {
	d, err := lock(dir)
	if err != nil {
		return nil, err
	}
	if err := cutOffDamage(dir, keep); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return openLocked(d)
}

func cutOffDamage(dir, keep string) error {
	if err := errors.Join(os.CopyFS(keep, os.DirFS(dir)), os.WriteFile(salvagingFile(dir), nil, 0o600)); err != nil {
		return err
	}
	if err := os.Remove(markFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := inspect(dir, true); !errors.Is(err, ErrDamaged) {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name())))
	}
	return err
}

// Salvaged ends a salvage.
func (j *Journal) Salvaged() error {
	if err := j.Sync(); err != nil {
		return err
	}
	return os.Remove(salvagingFile(j.dir.Name()))
}

func checkNotSalvaging(dir string) error {
	if _, err := os.Lstat(salvagingFile(dir)); err == nil {
		return fmt.Errorf("%w: its repair was interrupted", ErrDamaged)
	}
	return nil
}
