package include

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

const ignoreFile = ".gitignore"

// unignored returns the included paths that would be untracked files in the
// sandbox: work that nobody did, and a secret for 'git add -A' to commit.
func (s *Snapshots) unignored(tree *overlay.Tree, junctions []junction) ([]string, error) {
	r := rules{tree: tree, top: filepath.Join(s.Dir, "rules")}
	if err := os.RemoveAll(r.top); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.top)
	for _, j := range junctions {
		if err := r.addDir(j.path, j.untracked(), j.id, j.staged.ID); err != nil {
			return nil, err
		}
	}
	return s.Repo.NotIgnored(r.top, r.paths)
}

// rules is as much of a sandbox on disk as git needs to say what it would ignore.
type rules struct {
	tree  *overlay.Tree
	top   string
	paths []string // to ask about
}

// addDir takes the directory's ignore file from the first of some nodes that has one.
func (r *rules) addDir(dir string, entries []*entry, nodes ...overlay.NodeID) error {
	if err := os.MkdirAll(filepath.Join(r.top, dir), 0o700); err != nil {
		return err
	}
	var file overlay.Attr
	for _, id := range nodes {
		a, err := r.tree.Resolve(id, ignoreFile)
		if file = cmp.Or(file, a); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	err := r.addIgnoreFile(dir, file)
	for _, e := range entries {
		switch name := path.Join(dir, e.Name); {
		case err != nil || e.ID == 0:
		case !e.Stamp.isDir():
			r.paths = append(r.paths, name)
		case e.Whole:
			r.paths, err = append(r.paths, name), os.Mkdir(filepath.Join(r.top, name), 0o700)
		default:
			err = r.addDir(name, e.Children, e.ID)
		}
	}
	return err
}

func (r *rules) addIgnoreFile(dir string, a overlay.Attr) error {
	if a.Node == nil || a.Mode&unix.S_IFMT != unix.S_IFREG || a.Size > maxPatterns {
		return nil
	}
	data := make([]byte, a.Size)
	if _, err := r.tree.Read(a.ID, data, 0); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.top, dir, ignoreFile), data, 0o600)
}
