package gitwt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// borrowerKey is set in a sandbox's git dir for a submodule.
const borrowerKey = "wtfs.sandboxsubmodule"

// populateSubmodules makes the git dir of each submodule in x that has files.
func (j *job) populateSubmodules(admin string, x *Index) error {
	if regularFile(x.Root, ".gitmodules") == nil {
		return nil
	}
	var visit func(d *manifest.Dir, ino uint64) (*draft, error)
	visit = func(d *manifest.Dir, ino uint64) (*draft, error) {
		return j.descend(d, nil, func(e *manifest.Entry, child *manifest.Dir) (*draft, error) {
			if e.Kind == manifest.Directory {
				return visit(child, ino+e.Offset())
			}
			from, gitFile := provenanceOf(child)
			if gitFile == nil {
				return nil, nil
			}
			sub, err := j.submoduleJob(from.module, gitFile.Source, fromRaw(e.OID))
			if err == nil {
				err = sub.initGitDir(admin)
			}
			if err != nil {
				return nil, fmt.Errorf("submodule %q: %w", e.Name, err)
			}
			return nil, sub.populate(admin, &Index{Root: child, RootIno: ino + e.Offset(), Stat: x.Stat})
		})
	}
	_, err := visit(x.Root, x.RootIno)
	return err
}

// initGitDir makes what a clone of the origin would be, with its settings and
// refs. It has no core.worktree, so it serves in every view.
func (j *job) initGitDir(admin string) error {
	origin, dir := j.objects.repo, filepath.Join(admin, j.gitSubdir)
	refs, err := origin.Output("for-each-ref", "--format=%(objectname) %(refname)%(if)%(symref)%(then) symbolic%(end)",
		"refs/heads/", "refs/remotes/", "refs/tags/", "refs/replace/")
	if err != nil {
		return err
	}
	packed := slices.DeleteFunc(strings.SplitAfter(refs, "\n"), func(line string) bool { return strings.HasSuffix(line, " symbolic\n") })
	// Every admin dir is as deep as this one will be, and a relative path survives a move.
	borrowed, err := filepath.Rel(j.repo.Path("worktrees", "any", j.gitSubdir, "objects"), origin.Path("objects"))
	if err != nil {
		return err
	}
	if _, err := os.Stat(origin.Path("lfs", "objects")); err == nil { // Git LFS borrows through absolute paths only
		borrowed += "\n" + origin.Path("objects")
	}
	files := map[string]string{
		"HEAD": Head{Commit: j.Commit}.File(), "config": j.submoduleConfig(), "packed-refs": strings.Join(packed, ""),
		"objects/info/alternates": borrowed + "\n",
	}
	for _, name := range [...]string{"shallow", "info/exclude", "info/attributes"} {
		if text, err := os.ReadFile(origin.Path(name)); err == nil {
			files[name] = string(text)
		}
	}
	return errors.Join(writeFiles(dir, files), os.MkdirAll(filepath.Join(dir, "refs"), 0o777))
}

func (j *job) submoduleConfig() string {
	var config strings.Builder
	settings := slices.DeleteFunc(j.Config.OnlyLocal().Settings, func(s Setting) bool {
		return slices.ContainsFunc([]string{"include", "extensions.", "core.repositoryformatversion", "core.worktree", "core.sparsecheckout"},
			func(prefix string) bool { return strings.HasPrefix(s.Key, prefix) })
	})
	if format := j.objects.repo.ObjectFormat; format != "sha1" {
		settings = append(settings, Setting{Key: "core.repositoryformatversion", Value: "1"}, Setting{Key: "extensions.objectformat", Value: format})
	}
	for _, s := range append(settings, Setting{Key: borrowerKey, Value: "true"}) {
		config.WriteString(s.String())
	}
	return config.String() + statSettings + "\tbare = false\n\tfsmonitor = false\n"
}
