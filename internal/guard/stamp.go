package guard

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// clockTick bounds how coarse a file's times can be.
const clockTick = 20 * time.Millisecond

// stampTree returns the stamp of some files and of every directory in some
// trees, all below root. It is empty, and so equal to no other that is kept, if
// one changed so recently that a further change could leave the same times.
func stampTree(root string, files []string, trees ...string) gitwt.Stamp {
	var names []string
	for _, name := range files {
		names = append(names, filepath.Join(root, name))
	}
	for _, tree := range trees {
		_ = filepath.WalkDir(filepath.Join(root, tree), func(name string, e fs.DirEntry, err error) error {
			if err != nil || !e.IsDir() {
				return nil //nolint:nilerr // what is absent has no stamp
			}
			if name+"/" == root+"/"+string(gitwt.OwnRefs) || e.Name() == "objects" && tree == "modules" {
				return fs.SkipDir
			}
			names = append(names, name)
			return nil
		})
	}
	stamp := gitwt.StampOf(names...)
	for _, name := range names {
		if info, err := os.Lstat(name); err == nil && time.Since(info.ModTime()).Abs() < clockTick {
			return ""
		}
	}
	return stamp
}
