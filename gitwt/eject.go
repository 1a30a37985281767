package gitwt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// RemoveLeftovers deletes the sandbox settings' file, and the empty directories
// that git leaves where wtfs's refs were.
func (r *Repo) RemoveLeftovers() error {
	var dirs []string
	for _, top := range [...]string{"refs/wtfs", "logs/refs/wtfs"} {
		_ = filepath.WalkDir(r.Path(top), func(name string, _ fs.DirEntry, _ error) error {
			dirs = append(dirs, name)
			return nil
		})
	}
	for _, dir := range slices.Backward(dirs) {
		_ = syscall.Rmdir(dir) // only if it is empty
	}
	if err := os.Remove(r.Path(settingsFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// HasSandboxSettings reports whether a sandbox has been made in a repository since RemoveLeftovers.
func HasSandboxSettings(commonDir string) bool {
	_, err := os.Lstat(filepath.Join(commonDir, settingsFile))
	return !errors.Is(err, fs.ErrNotExist)
}
