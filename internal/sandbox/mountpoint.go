package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

func (m *Manager) noteMounted(path string, s *sandbox) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mounted[path] = s; s == nil {
		delete(m.mounted, path)
	}
}

// sandboxAt returns the sandbox that has a view at or above path, or nil.
func (m *Manager) sandboxAt(path string) *sandbox {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for ; len(path) > 1; path = filepath.Dir(path) {
		if s := m.mounted[path]; s != nil {
			return s
		}
	}
	return nil
}

// makeMountPoint returns an open, empty directory.
func (m *Manager) makeMountPoint(path string, kind fs.Kind) (*os.File, error) {
	m.mountPoints.Lock()
	defer m.mountPoints.Unlock()
	if kind != fs.Public {
		if err := m.runtime.ensure(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, fmt.Errorf("%w; move it away, or set wtfs.root to a directory that you can write", err)
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err == nil {
		if _, err = dir.Readdirnames(1); errors.Is(err, io.EOF) {
			return dir, dir.Chmod(0o700)
		}
		_ = dir.Close()
	}
	return nil, api.Refused.Errorf("%s is not an empty directory, and a mount would hide what is there; move it away", path)
}

// removeMountPoint removes an empty directory, and those above it as far as top.
func (m *Manager) removeMountPoint(path, top string) {
	m.mountPoints.Lock()
	defer m.mountPoints.Unlock()
	for path != top && proc.Within(path, top) && syscall.Rmdir(path) == nil {
		path = filepath.Dir(path)
	}
}
