package gitwt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// lfsPointer matches the line of a Git LFS pointer that names its file. A
// pointer is shorter than 1,024 bytes.
var lfsPointer = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^oid sha256:([0-9a-f]{64})$`) })

// unsharedLFSFiles counts the Git LFS files that only a submodule's git dir has,
// of commits that the user's clone has fetched. A push takes such files along,
// and a fetch leaves them behind.
func (w Worktree) unsharedLFSFiles() (int, error) {
	own, err := w.ownLFSFiles()
	if len(own) == 0 || err != nil {
		return 0, err
	}
	git := withoutFiles(Git{}, w.Admin)
	small, err := git.Output("rev-list", "--objects", "--no-object-names", "--filter=blob:limit=1024", "--filter=object:type=blob",
		"--alternate-refs", "--not", "--remotes")
	if small == "" || err != nil {
		return 0, err
	}
	contents, err := git.Input(small).Output("cat-file", "--batch")
	needed := map[string]bool{}
	for _, match := range lfsPointer().FindAllStringSubmatch(contents, -1) {
		if own[match[1]] {
			needed[match[1]] = true
		}
	}
	return len(needed), err
}

// ownLFSFiles returns the ids in a submodule's Git LFS store that are in none that it borrows from.
func (w Worktree) ownLFSFiles() (map[string]bool, error) {
	objects, store := filepath.Join(w.Admin, "objects"), filepath.Join(w.Admin, "lfs", "objects")
	names, err := fs.Glob(os.DirFS(store), "??/??/*")
	alternates, failed := os.ReadFile(filepath.Join(objects, "info", "alternates"))
	if err != nil || failed != nil && !mirror.Absent(failed) {
		return nil, errors.Join(err, failed)
	}
	for line := range strings.Lines(string(alternates)) {
		if line = strings.TrimSuffix(line, "\n"); !filepath.IsAbs(line) {
			line = filepath.Join(objects, line)
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			_, err := os.Stat(filepath.Join(line, "..", "lfs", "objects", name))
			return err == nil
		})
	}
	own := map[string]bool{}
	for _, name := range names {
		own[filepath.Base(name)] = true
	}
	return own, nil
}
