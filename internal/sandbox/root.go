package sandbox

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/proc"
)

// fingerprint tells repositories apart in directories that several share.
func fingerprint(commonDir string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(commonDir)))[:12]
}

// anchor is what the default root lies beside, and a relative one below.
func (m *Manager) anchor() string { return cmp.Or(m.Repo.Checkout, m.Repo.CommonDir) }

// root returns the real path of the directory for new sandboxes, which need not exist.
func (m *Manager) root(s settings) (string, error) {
	root := s.git.Path("wtfs.root")
	switch {
	case root == "":
		root = m.defaultRoot()
	case !filepath.IsAbs(root):
		root = filepath.Join(m.anchor(), root)
	}
	root = filepath.Clean(root)
	if m.sandboxAt(root) == nil { // looking into a sandbox from here could hang
		root = realPath(root)
	}
	if root == m.Repo.Checkout || proc.Within(root, m.Repo.CommonDir) || m.sandboxAt(root) != nil {
		return "", fmt.Errorf("wtfs.root is %s; set it to a directory of its own, outside git's and outside any sandbox", root)
	}
	return root, nil
}

func (m *Manager) defaultRoot() string {
	beside := m.anchor() + ".wtfs"
	if unix.Access(beside, unix.W_OK) == nil || unix.Access(filepath.Dir(beside), unix.W_OK) == nil {
		return beside
	}
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state"))
	return filepath.Join(state, "wtfs", filepath.Base(m.anchor())+"-"+fingerprint(m.Repo.CommonDir))
}

// realPath resolves the symlinks in as much of path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return cmp.Or(resolved, path)
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}
