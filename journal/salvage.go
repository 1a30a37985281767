package journal

import (
	"errors"
	"io/fs"
	"os"
)

// Salvage makes a damaged journal one that opens: with the commits that come
// before the damage, or with none if a table is bad, since a table has some of
// many. It first copies the journal as it is to the new directory keep.
func Salvage(dir, keep string) error {
	d, err := lock(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	if err := os.CopyFS(keep, os.DirFS(dir)); err != nil {
		return err
	}
	if _, err = inspect(dir, true); errors.Is(err, ErrDamaged) {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		return err
	}
	if err := os.Remove(markFile(dir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
