package guard

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// objectFile matches the names of loose objects, packs and Git LFS objects.
var objectFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(objects/[0-9a-f]{2}/[0-9a-f]{38,62}|objects/pack/pack-[0-9a-f]+\.(pack|promisor|idx)|lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64})$`)
})

// objectStores are the directories that have them.
var objectStores = [...]string{"objects", "lfs/objects"}

// privateObjects lists the agent's object files in a store, each pack before its index.
func (g *Guard) privateObjects(store string) (names []string, err error) {
	var indexes []string
	err = g.private.Walk(store, func(name string, e fs.DirEntry) (bool, error) {
		switch {
		case !e.Type().IsRegular() || !objectFile().MatchString(name):
		case path.Ext(name) == ".idx":
			indexes = append(indexes, name)
		default:
			names = append(names, name)
		}
		return true, nil
	})
	return append(names, indexes...), err
}

// inRepository reports whether the repository's git dir has a file.
func (g *Guard) inRepository(name string) bool {
	_, err := os.Lstat(g.repo.Path(name))
	return err == nil
}

// publishObjects copies out the objects that the repository lacks. They are
// never linked and never replace anything, so the agent cannot alter one that
// the repository has.
func (g *Guard) publishObjects() error {
	for _, store := range objectStores {
		if err := g.publishStore(store); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) publishStore(store string) error {
	names, err := g.privateObjects(store)
	if err != nil || len(names) == 0 {
		return err
	}
	shared, err := mirror.Open(g.repo.Path(store))
	if err != nil {
		return err
	}
	defer shared.Close()
	for _, name := range names {
		if pack, isIndex := strings.CutSuffix(name, ".idx"); isIndex && !g.inRepository(pack+".pack") {
			continue // the agent's gc took the pack from under us
		}
		if err := mirror.CopyNew(shared, name[len(store)+1:], g.private, name); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) dropPublishedObjects() (err error) {
	var names []string
	for _, store := range objectStores {
		found, failed := g.privateObjects(store)
		names, err = append(names, found...), errors.Join(err, failed)
	}
	if err != nil || len(names) == 0 {
		return err
	}
	for _, name := range slices.Backward(names) {
		if g.inRepository(name) {
			_ = g.private.Remove(name) // a container's user may own it; it only takes space
		}
	}
	for _, name := range [...]string{"info/commit-graph", "info/commit-graphs", "info/packs", "pack"} {
		_ = g.private.RemoveAll("objects/" + name) // these describe what was there
	}
	return nil
}

// deepened reports whether the agent has fetched with a depth, so that it may
// have commits whose parents nobody has.
func (g *Guard) deepened() bool {
	ours, _ := g.common.Text("shallow")
	theirs, _ := g.private.Text("shallow")
	return slices.ContainsFunc(strings.Fields(theirs), func(id string) bool { return !strings.Contains(ours, id) })
}

// whole reports whether the repository can have a ref to id.
func (g *Guard) whole(id gitwt.OID) bool {
	if g.deepened() {
		return g.repo.Run("rev-list", "--quiet", string(id), "--not", "--all") == nil
	}
	return g.repo.Run("cat-file", "-e", string(id)) == nil
}
