package gitwt

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// A submodule's files come from the user's own clone of it, its origin. Each
// sandbox has a git dir for it under modules/, which borrows the origin's objects.

// submodulePins are the refs in an origin that keep sandboxes' bases from gc.
const submodulePins Ref = "refs/wtfs/bases/"

// borrowerKey is set in a sandbox's git dir for a submodule.
const borrowerKey = "wtfs.sandboxsubmodule"

// maxSubmoduleDepth stops a submodule that contains itself.
const maxSubmoduleDepth = 32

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

// fillSubmodules puts in the checkout of each submodule that the user has initialised.
func (j *job) fillSubmodules(root *manifest.Dir) (*manifest.Dir, error) {
	e := regularFile(root, ".gitmodules")
	if e == nil || strings.Count(j.gitSubdir, "/modules/") >= maxSubmoduleDepth {
		return root, nil
	}
	blob := fromRaw(e.OID)
	names, err := j.moduleNames.get(blob, func() (map[string]string, error) { return moduleNames(j.objects.repo.Git, blob) })
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	var visit func(d *manifest.Dir, prefix string) (*draft, error)
	visit = func(d *manifest.Dir, prefix string) (*draft, error) {
		return j.descend(d, nil, func(e *manifest.Entry, child *manifest.Dir) (*draft, error) {
			at := prefix + e.Name
			if e.Kind == manifest.Directory {
				return visit(child, at+"/")
			}
			if name := names[at]; name != "" && !taken[name] {
				taken[name] = true
				return j.fillSubmodule(name, at, fromRaw(e.OID))
			}
			return nil, nil
		})
	}
	top, err := visit(root, "")
	if err != nil || top == nil {
		return root, err
	}
	return j.finish(top)
}

// origins returns the git dirs in which the user may have a submodule.
func (j *job) origins(name, at string) (dirs []string) {
	if active := "submodule." + name + ".active"; !j.Config.is(active, j.Config.Get("submodule."+name+".url") != "") {
		return nil
	}
	dirs = []string{j.objects.repo.Path("modules", name), filepath.Join(j.GitDir, "modules", name)}
	if j.Top != "" {
		dirs = append(dirs, filepath.Join(j.Top, at, ".git")) // cloned by hand, and then added
	}
	return slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, "objects"))
		return err != nil
	})
}

func (j *job) fillSubmodule(name, at string, commit OID) (*draft, error) {
	origins := j.origins(name, at)
	for _, origin := range origins {
		module, err := filepath.Rel(j.repo.CommonDir, origin)
		if err != nil {
			return nil, err
		}
		sub, err := j.submoduleJob(module, path.Join(j.gitSubdir, "modules", name), commit)
		if err != nil {
			return nil, fmt.Errorf("submodule %q: %w", at, err)
		}
		if j.Top != "" {
			sub.Top = filepath.Join(j.Top, at)
		}
		if _, err := sub.tree(); errors.Is(err, errMissing) {
			continue
		}
		root, err := sub.pinAndCheckout()
		if err != nil {
			return nil, fmt.Errorf("submodule %q: %w", at, err)
		}
		return &draft{stored: root}, nil
	}
	if len(origins) > 0 {
		j.notef("submodule %q is empty, since your clone of it lacks commit %s; run 'git submodule update' in the sandbox", at, commit.Short())
	}
	return nil, nil
}

func (j *job) submoduleJob(module, gitSubdir string, commit OID) (*job, error) {
	req := Request{Context: j.Context, Commit: commit, GitDir: j.repo.Path(module), Env: j.Env, Progress: j.Progress, inModule: true}
	sub, err := j.newJob(req, module, gitSubdir)
	if err != nil {
		return nil, err
	}
	return sub, sub.objects.repo.ReadSettings(&sub.Request)
}

func (j *job) pinAndCheckout() (*manifest.Dir, error) {
	origin, pin := j.objects.repo, submodulePins+Ref(j.Commit)
	if _, err := os.Lstat(origin.Path(string(pin))); err != nil {
		if err := origin.UpdateRefs("keep a sandbox's base", RefUpdate{Ref: pin, New: j.Commit, Force: true}); err != nil {
			return nil, err
		}
	}
	return j.checkout()
}

func (c *Checkouts) retainSubmodulePins(live map[OID]bool) (err error) {
	modules := modulesIn(c.repo.CommonDir)
	for module := range c.stores.known.Range {
		modules = append(modules, module.(string))
	}
	slices.Sort(modules)
	for _, module := range slices.Compact(modules) {
		o, gone := c.objectsOf(module)
		if module == "" || gone != nil {
			continue
		}
		pins, _, _ := o.repo.Refs(submodulePins) // the user may have removed it
		var dead []RefUpdate
		for ref, commit := range pins {
			if !live[commit] {
				dead = append(dead, RefUpdate{Ref: ref, Force: true})
			}
		}
		err = errors.Join(err, o.repo.UpdateRefs("no sandbox has this base", dead...))
	}
	return err
}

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
