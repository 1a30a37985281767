package guard

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// clockTick bounds how coarse a file's times can be.
const clockTick = 20 * time.Millisecond

// stampTree returns the stamp of some files and of every directory in some
// trees, all below root. It is empty, and so equal to no other that is kept, if
// one changed so recently that a further change could leave the same times,
// or if a file or a ref is behind a symlink. Git follows those, but here an agent's
// could lead anywhere, even into the mount whose request is waiting.
func stampTree(root string, files []string, trees ...string) gitwt.Stamp {
	var names []string
	for _, name := range files {
		names = append(names, filepath.Join(root, name))
	}
	linked := false
	for _, tree := range trees {
		_ = filepath.WalkDir(filepath.Join(root, tree), func(name string, e fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case !e.IsDir():
				linked = linked || tree == "refs" && e.Type() == fs.ModeSymlink
			case name+"/" == root+"/"+string(gitwt.OwnRefs) || e.Name() == "objects" && tree == "modules":
				return fs.SkipDir
			default:
				names = append(names, name)
			}
			return nil //nolint:nilerr // what is absent has no stamp
		})
	}
	stamp := gitwt.StampOf(names...)
	if linked || slices.ContainsFunc(names, unreliable) {
		return ""
	}
	return stamp
}

// unreliable reports whether a file could change and keep its stamp.
func unreliable(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && (info.Mode().Type() == fs.ModeSymlink || time.Since(info.ModTime()).Abs() < clockTick)
}
