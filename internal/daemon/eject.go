package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/plain"
)

// RemoveState deletes the state directory of a repository whose sandboxes have
// been ejected, and whose daemon has ended. It is renamed first, so that a kill
// cannot leave half a journal for a later daemon.
func RemoveState(commonDir string) error {
	dir := filepath.Join(commonDir, api.StateDir)
	aside := dir + ".ejected"
	if err := plain.RemoveAll(aside); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	defer lock.Close()
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !locked || gitwt.HasSandboxSettings(commonDir):
		return api.Refused.Errorf("another command has used wtfs meanwhile; end it, and run 'wtfs eject' again")
	}
	if err := os.Rename(dir, aside); err != nil {
		return err
	}
	return plain.RemoveAll(aside)
}
