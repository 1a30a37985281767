package gitwt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// OwnSubmodules gives each of the worktree's submodules a copy of the objects
// that it borrows, which no pin will keep from its origin's gc.
func (w Worktree) OwnSubmodules() error {
	for _, module := range modulesIn(w.Admin) {
		git := withoutFiles(Git{}, filepath.Join(w.Admin, module))
		if borrows, _ := git.Line("config", "--local", borrowerKey); borrows == "" {
			continue
		}
		if err := errors.Join(git.Run("repack", "-a", "-d", "-q"), git.Run("config", "--local", "--unset", borrowerKey)); err != nil {
			return err
		}
	}
	return nil
}

// RemoveLeftovers deletes wtfs's files beside git's own, and the empty
// directories that git leaves where wtfs's refs were.
func (r *Repo) RemoveLeftovers() error {
	for _, module := range append(modulesIn(r.CommonDir), ".") {
		removeEmptyDirs(r.Path(module, string(OwnRefs)))
		removeEmptyDirs(r.Path(module, "logs", string(OwnRefs)))
	}
	return errors.Join(os.RemoveAll(r.Path(checkoutFile)), os.RemoveAll(r.Path(settingsFile)))
}

func removeEmptyDirs(top string) {
	var names []string
	_ = filepath.WalkDir(top, func(name string, _ fs.DirEntry, _ error) error {
		names = append(names, name)
		return nil
	})
	for _, name := range slices.Backward(names) {
		_ = syscall.Rmdir(name)
	}
}

// HasSandboxSettings reports whether a sandbox has been made in a repository since RemoveLeftovers.
func HasSandboxSettings(commonDir string) bool {
	_, err := os.Lstat(filepath.Join(commonDir, settingsFile))
	return !errors.Is(err, fs.ErrNotExist)
}
