package guard

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// The repository's git dir is the user's, who may have made symlinks of its
// hooks, objects or ignore file. A mirror.Dir does not follow those out of it, and
// a relative one leads nowhere from the place where the agent has it mounted.

// inside returns the path at which the agent finds a file.
func (g *Guard) inside(path string) string {
	if rest, ok := strings.CutPrefix(path, g.repo.CommonDir+"/"); ok {
		return g.Inside + "/repo/" + rest
	}
	return path
}

// sharedInside is inside for whatever a name in the repository's git dir leads to.
func (g *Guard) sharedInside(name string) string {
	resolved, _ := filepath.EvalSymlinks(g.repo.Path(name)) // it need not exist
	return g.inside(cmp.Or(resolved, g.repo.Path(name)))
}

// loadShared makes a file in the private dir what it is in the repository's.
func (g *Guard) loadShared(name string) error {
	if err := g.private.RemoveAll(name); err != nil && !mirror.Absent(err) {
		return err
	}
	text, err := os.ReadFile(g.repo.Path(name))
	if mirror.Absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return g.private.Put(name, string(text), 0o666)
}
