package gitwt

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// A workshop is an empty work tree and an index of its own, in which git
// applies the user's rules to just the paths in question.
type workshop struct {
	Git
	dir, top string
}

// inWorkshop passes a new workshop to use, and removes it afterwards.
func (j *job) inWorkshop(use func(workshop) error) error {
	parent, err := filepath.Abs(j.scratch)
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	w := workshop{dir: dir, top: filepath.Join(dir, "top")}
	w.Git = j.git().With("-C", w.top, "--work-tree", w.top).Env("GIT_INDEX_FILE=" + filepath.Join(dir, "index"))
	for _, setting := range [...]string{
		"core.fsmonitor=", "core.untrackedCache=false", "core.splitIndex=false", "index.sparse=false",
		"submodule.recurse=false", "core.hooksPath=" + filepath.Join(dir, "hooks"),
	} {
		w.Git = w.With("-c", setting)
	}
	if err := os.Mkdir(w.top, 0o700); err != nil {
		return err
	}
	return use(w)
}

// A file is an entry with its path from the top of its repository.
type file struct {
	path string
	*manifest.Entry
}

// stage adds files to the index. Symlinks go in as files, to be read as such.
func (w workshop) stage(files []file) error {
	lines := make([]string, len(files))
	for i, f := range files {
		mode := modeOf(f.Kind)
		if f.Kind != manifest.Executable {
			mode = modeOf(manifest.File)
		}
		lines[i] = strconv.FormatUint(uint64(mode), 8) + " " + string(fromRaw(f.OID)) + "\t" + f.path + "\x00"
	}
	// Git appends in constant time, and inserts in linear.
	slices.SortFunc(lines, func(a, b string) int {
		return strings.Compare(a[strings.IndexByte(a, '\t'):], b[strings.IndexByte(b, '\t'):])
	})
	return w.Input(strings.Join(lines, "")).Run("update-index", "-z", "--add", "--index-info")
}
