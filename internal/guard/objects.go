package guard

import (
	"io/fs"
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

// privateObjects lists the agent's object files, each pack before its index.
func (g *Guard) privateObjects() (names []string, err error) {
	var indexes []string
	for _, dir := range [...]string{"objects", "lfs/objects"} {
		err := g.private.Walk(dir, func(name string, e fs.DirEntry) (bool, error) {
			switch {
			case !e.Type().IsRegular() || !objectFile().MatchString(name):
			case path.Ext(name) == ".idx":
				indexes = append(indexes, name)
			default:
				names = append(names, name)
			}
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return append(names, indexes...), nil
}

// publishObjects copies out the objects that the repository lacks. They are
// never linked and never replace anything, so the agent cannot alter one that
// the repository has.
func (g *Guard) publishObjects() error {
	names, err := g.privateObjects()
	for _, name := range names {
		if _, err := g.common.Lstat(name); !mirror.Absent(err) {
			continue
		}
		if pack, isIndex := strings.CutSuffix(name, ".idx"); isIndex {
			if _, err := g.common.Lstat(pack + ".pack"); err != nil {
				continue // the agent's gc took the pack from under us
			}
		}
		if err := mirror.CopyNew(g.common, g.private, name); err != nil {
			return err
		}
	}
	return err
}

func (g *Guard) dropPublishedObjects() error {
	names, err := g.privateObjects()
	for _, name := range slices.Backward(names) {
		if _, err := g.common.Lstat(name); err == nil {
			_ = g.private.Remove(name) // a container's user may own it; it only takes space
		}
	}
	if len(names) > 0 { // these describe what was there
		for _, name := range [...]string{"info/commit-graph", "info/commit-graphs", "info/packs", "pack"} {
			_ = g.private.RemoveAll("objects/" + name)
		}
	}
	return err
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
