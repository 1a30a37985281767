package guard

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// steering are the files that could make git run something or read from
// elsewhere. An agent can make any directory look like a submodule's git dir,
// so no file of its with one of these names is ever copied out, at any depth.
var steering = []string{"config", "config.worktree", "commondir", "gitdir", "alternates", "http-alternates"}

func steers(name string) bool { return slices.Contains(steering, path.Base(name)) }

// keepsOwn reports whether the agent already has its own version of a
// submodule's settings, which a new hold leaves alone.
func (g *Guard) keepsOwn(name string) bool {
	if base := path.Base(name); base != "config" && base != "config.worktree" && base != "hooks" {
		return false
	}
	_, err := g.private.Lstat(name)
	return err == nil && gitwt.IsGitDir(g.admin, path.Dir(name))
}

// borrowObjects points the alternates, the submodules' too, at the repository as
// the agent sees it. Git LFS follows them as well, if they are absolute.
func (g *Guard) borrowObjects() error {
	err := g.private.Put("objects/info/alternates", g.sharedInside("objects")+"\n", 0o666)
	for _, dir := range gitwt.Modules(g.admin) {
		name := dir + "/objects/info/alternates"
		text, failed := g.admin.Text(name)
		var inside strings.Builder
		for line := range strings.Lines(text) {
			if line = strings.TrimSuffix(line, "\n"); !filepath.IsAbs(line) {
				line = filepath.Join(g.Worktree.Admin, dir, "objects", line)
			}
			inside.WriteString(g.inside(line) + "\n")
		}
		if err = errors.Join(err, failed); text != "" {
			err = errors.Join(err, g.private.Put(name, inside.String(), 0o666))
		}
	}
	return err
}

// publishSubmodules copies out the objects, refs and state of each submodule.
func (g *Guard) publishSubmodules() (err error) {
	for _, dir := range gitwt.Modules(g.private) {
		objects := func() error {
			return mirror.Copy(g.admin, g.private, dir, func(name string) bool { return leadsToObjects(name[len(dir)+1:]) })
		}
		err = errors.Join(err, g.admin.MakeDir(dir), g.describeSubmodule(dir), objects(),
			mirror.Copy(g.admin, g.private, dir, func(name string) bool { return isSubmoduleState(name[len(dir)+1:]) }),
			g.publishSteeringRefs(dir),
			objects()) // those that the state has come to name meanwhile
	}
	return err
}

// describeSubmodule gives a submodule that the agent has cloned the least config
// with which git can read it, and so find the work in it.
func (g *Guard) describeSubmodule(dir string) error {
	if _, err := g.admin.Lstat(dir + "/config"); err == nil {
		return nil
	}
	config := "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = " + g.repo.ObjectFormat + "\n"
	if _, err := g.private.Lstat(dir + "/reftable"); err == nil {
		config += "\trefstorage = reftable\n"
	}
	return g.admin.Put(dir+"/config", config, 0o666)
}

func leadsToObjects(name string) bool {
	parts := strings.Split(strings.TrimPrefix(name, "lfs/"), "/")
	isFolder := func(part string) bool { return len(part) == 2 || part == "pack" }
	return name == "lfs" || objectFile().MatchString(name) ||
		parts[0] == "objects" && !slices.ContainsFunc(parts[1:], func(part string) bool { return !isFolder(part) })
}

func isSubmoduleState(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	if top == "modules" || steers(name) || strings.HasSuffix(name, ".lock") {
		return false
	}
	return gitwt.IsState(name) || slices.Contains([]string{"HEAD", "packed-refs", "shallow", "refs", "logs", "reftable"}, top)
}

// publishSteeringRefs writes out refs such as refs/heads/config, which are not
// copied, once it has seen that each holds nothing but an object id.
func (g *Guard) publishSteeringRefs(dir string) error {
	return g.private.Walk(dir+"/refs", func(name string, e fs.DirEntry) (bool, error) {
		if !e.Type().IsRegular() || !slices.ContainsFunc(strings.Split(name[len(dir):], "/"), steers) {
			return true, nil
		}
		text, err := g.private.Text(name)
		if id := gitwt.OID(strings.TrimSpace(text)); id.Valid() && !strings.HasSuffix(name, ".lock") {
			err = g.admin.Put(name, string(id)+"\n", 0o666)
		}
		return false, err
	})
}
