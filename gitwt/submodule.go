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
)

// A submodule's files come from the user's own clone of it, its origin. Each
// sandbox has a git dir for it under modules/, which borrows the origin's objects.

// submodulePins are the refs in an origin that keep sandboxes' bases from gc.
const submodulePins = OwnRefs + "bases/"

// maxSubmoduleDepth stops a submodule that contains itself.
const maxSubmoduleDepth = 32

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
