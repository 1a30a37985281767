package gitwt

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// IsGitDir reports whether a directory in d looks like a repository's git dir.
func IsGitDir(d mirror.Dir, name string) bool {
	_, noObjects := d.Lstat(name + "/objects")
	_, noHead := d.Lstat(name + "/HEAD")
	return noObjects == nil && noHead == nil
}

// Modules returns the paths of the submodules' git dirs in a git dir, each
// before those of its own submodules.
func Modules(gitDir mirror.Dir) []string { return modulesBelow(gitDir, "modules") }

func modulesBelow(gitDir mirror.Dir, parent string) (dirs []string) {
	entries, _ := gitDir.List(parent) // git cannot use what cannot be listed
	for _, e := range entries {
		switch name := parent + "/" + e.Name(); {
		case !e.IsDir():
		case IsGitDir(gitDir, name):
			dirs = append(append(dirs, name), modulesBelow(gitDir, name+"/modules")...)
		default: // a name can have slashes
			dirs = append(dirs, modulesBelow(gitDir, name)...)
		}
	}
	return dirs
}

func modulesIn(gitDir string) []string {
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return nil
	}
	defer root.Close()
	return Modules(mirror.Dir{Root: root})
}

// openModule opens an origin. Git would insist on entering its core.worktree,
// which is gone whenever the user is on a branch without the submodule.
func openModule(gitDir string) (*Repo, error) {
	r := &Repo{Git: withoutFiles(Git{}, gitDir), CommonDir: gitDir}
	var err error
	r.ObjectFormat, err = r.Line("rev-parse", "--show-object-format")
	return r, err
}

func withoutFiles(g Git, gitDir string) Git {
	return g.With("--git-dir", gitDir, "--work-tree", gitDir)
}

// moduleNames returns the name of the submodule at each path in a .gitmodules blob.
func moduleNames(git Git, blob OID) (map[string]string, error) {
	fields, err := git.Fields("config", "-z", "--no-includes", "--blob", string(blob), "--list")
	if ExitStatus(err) > 0 {
		return nil, nil // to git, too, a malformed one describes no submodule
	}
	return parseModuleNames(fields), err
}

func parseModuleNames(settings []string) map[string]string {
	names := map[string]string{}
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "\n")
		name, isSubmodule := strings.CutPrefix(key, "submodule.")
		name, isPath := strings.CutSuffix(name, ".path")
		// A name is a path below modules/, and must stay there.
		if name = path.Clean(name); isSubmodule && isPath && filepath.IsLocal(name) && name != "." && !strings.Contains(name, "\n") {
			names[path.Clean(value)] = name
		}
	}
	return names
}
