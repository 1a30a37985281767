package gitwt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

const sparseFile = "info/sparse-checkout"

// sparsePatterns returns the patterns that a new worktree inherits, if it is sparse.
func (j *job) sparsePatterns() (patterns []byte, sparse bool) {
	if !j.Config.is("core.sparsecheckout", false) || j.module != "" {
		return nil, false
	}
	patterns, err := os.ReadFile(filepath.Join(j.GitDir, sparseFile))
	return patterns, err == nil // without the file, git checks out everything
}

// inheritSettings gives a new admin dir what 'git worktree add' copies from the
// worktree that it is run in.
func (j *job) inheritSettings(dir string) error {
	if patterns, sparse := j.sparsePatterns(); sparse {
		if err := writeFiles(dir, map[string]string{sparseFile: string(patterns)}); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(filepath.Join(j.GitDir, "config.worktree"))
	if errors.Is(err, fs.ErrNotExist) || !j.Config.is("extensions.worktreeconfig", false) {
		return nil
	}
	name := filepath.Join(dir, "config.worktree")
	if err == nil {
		// This file is read last, and must not undo what a sandbox needs.
		err = os.WriteFile(name, fmt.Appendf(text, "\n%s", Setting{Key: includeKey, Value: "../../" + settingsFile}), 0o666)
	}
	for _, key := range [...]string{"core.bare", "core.worktree"} {
		if _, set := j.Config.Lookup(key); set && err == nil {
			err = j.repo.unset(name, key)
		}
	}
	return err
}

func writeFiles(dir string, files map[string]string) (err error) {
	for name, text := range files {
		name = filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(text), 0o666))
	}
	return err
}

// selectFrom returns the manifest of as much of a tree as is to be checked out.
// It needs no blob of the rest, which a partial clone would have to fetch.
func (j *job) selectFrom(tree OID) (*manifest.Dir, error) {
	patterns, sparse := j.sparsePatterns()
	if !sparse {
		return j.buildTree(tree, false)
	}
	recipe := digest("sparse", string(tree), j.replaced.trees, string(patterns), j.Config.Get("core.sparsecheckoutcone"), j.Config.Get("core.ignorecase"))
	if root, err := j.manifests.Recall(recipe); root != nil || err != nil {
		return root, err
	}
	outline, err := j.buildTree(tree, true)
	if err != nil {
		return nil, err
	}
	s := selection{}
	if s.wanted, err = j.selectedPaths(tree); err != nil {
		return nil, err
	}
	top, err := s.draft(outline, "")
	if err == nil {
		err = j.readSizes(s.blobs)
	}
	if err != nil {
		return nil, err
	}
	top.recipe = &recipe
	return j.finish(top)
}

// selectedPaths returns the paths that git would check out, and the directories
// that lead to them. To reapply the patterns to a whole index with no files
// marks the other paths, and writes nothing.
func (j *job) selectedPaths(tree OID) (map[string]bool, error) {
	wanted := map[string]bool{}
	return wanted, j.inWorkshop(func(w workshop) error {
		if err := w.Run("read-tree", "--no-sparse-checkout", string(tree)); err != nil {
			return err
		}
		if err := w.Run("sparse-checkout", "reapply"); err != nil {
			return err
		}
		entries, err := w.Fields("ls-files", "-z", "-t")
		for _, entry := range entries {
			for path := entry[2:]; entry[0] != 'S' && path != "." && !wanted[path]; path = filepath.Dir(path) {
				wanted[path] = true
			}
		}
		return err
	})
}

type selection struct {
	wanted map[string]bool
	blobs  []*manifest.Entry // whose sizes are needed
}

func (s *selection) draft(d *manifest.Dir, prefix string) (*draft, error) {
	x := newDraft(d)
	for i := range x.entries {
		e := &x.entries[i]
		switch e.Skipped = !s.wanted[prefix+e.Name]; {
		case e.Kind == manifest.Directory && !e.Skipped:
			child, err := d.Child(i)
			if err == nil {
				x.children[i], err = s.draft(child, prefix+e.Name+"/")
			}
			if err != nil {
				return nil, err
			}
		case !e.Kind.IsDir() && (!e.Skipped || strings.HasPrefix(e.Name, ".git")): // git reads those from the index
			s.blobs = append(s.blobs, e)
		}
	}
	return x, nil
}
