package guard

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// reftableRefs are the pseudo-refs that a reftable repository keeps in its
// tables. The private dir always keeps its refs in files.
var reftableRefs = []gitwt.Ref{"CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "ORIG_HEAD"}

// load copies the worktree's state, HEAD and refs in.
func (g *Guard) load() error {
	head, err := g.hostHead()
	if err != nil {
		return err
	}
	g.adopt(head.Ref)
	err = errors.Join(
		mirror.Copy(g.private, g.admin, ".", func(name string) bool { return gitwt.IsState(name) && !g.keepsOwn(name) }),
		g.private.MakeDir("refs"),
		g.borrowSubmoduleObjects(),
		g.private.Put("HEAD", head.File(), 0o666),
		g.loadPseudoRefs(),
		g.syncConfig(),
		g.syncRefs(true))
	g.state = g.stateStamp()
	return err
}

func (g *Guard) hostHead() (gitwt.Head, error) {
	if g.repo.Reftable {
		return g.Worktree.Git().Head()
	}
	text, err := g.admin.Text("HEAD")
	head, ok := parseHead(text)
	if err == nil && !ok {
		return g.Worktree.Git().Head()
	}
	return head, err
}

func parseHead(text string) (gitwt.Head, bool) {
	text = strings.TrimSpace(text)
	if ref, ok := strings.CutPrefix(text, "ref: "); ok {
		return gitwt.Head{Ref: gitwt.Ref(ref)}, gitwt.Ref(ref).Valid()
	}
	return gitwt.Head{Commit: gitwt.OID(text)}, gitwt.OID(text).Valid()
}

func (g *Guard) loadPseudoRefs() error {
	if !g.repo.Reftable {
		return nil
	}
	for _, ref := range reftableRefs {
		id, err := g.Worktree.Git().Resolve(ref)
		if err == nil && id == "" {
			err = g.private.RemoveAll(string(ref))
		} else if err == nil {
			err = g.private.Put(string(ref), string(id)+"\n", 0o666)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepsOwn reports whether the agent already has its own version of a
// submodule's settings, which a new hold leaves alone.
func (g *Guard) keepsOwn(name string) bool {
	if !g.steersGit(name) {
		return false
	}
	_, err := g.private.Lstat(name)
	return err == nil
}

// steersGit reports whether a path in a submodule's git dir could make git run
// something or read from elsewhere. Those never leave the private dir.
func (g *Guard) steersGit(name string) bool {
	dir := path.Dir(name)
	switch path.Base(name) {
	case "alternates", "http-alternates":
		return path.Base(dir) == "info"
	case "config", "config.worktree", "commondir", "gitdir", "hooks", "worktrees":
		// Unless it is part of a submodule's name, or a ref's.
		return strings.HasPrefix(name, "modules/") && (isGitDir(g.admin, dir) || isGitDir(g.private, dir) || !g.isPartOfName(name))
	}
	return false
}

func isGitDir(d mirror.Dir, name string) bool {
	_, noObjects := d.Lstat(name + "/objects")
	_, noHead := d.Lstat(name + "/HEAD")
	return noObjects == nil && noHead == nil
}

// isPartOfName reports whether the host already has name as a directory, or it
// lies among the refs of one of the host's submodules.
func (g *Guard) isPartOfName(name string) bool {
	if info, err := g.admin.Lstat(name); err == nil && info.IsDir() {
		return true
	}
	for _, within := range [...]string{"/refs/", "/logs/"} {
		if gitDir, _, ok := strings.Cut(name, within); ok && isGitDir(g.admin, gitDir) {
			return true
		}
	}
	return false
}

// borrowSubmoduleObjects points the submodules' alternates at the repository as
// the agent sees it.
func (g *Guard) borrowSubmoduleObjects() error {
	return g.admin.Walk("modules", func(name string, e fs.DirEntry) (bool, error) {
		if e.Name() != "objects" || !isGitDir(g.admin, path.Dir(name)) {
			return true, nil
		}
		name += "/info/alternates"
		text, err := g.admin.Text(name)
		if err != nil || text == "" {
			return false, err
		}
		return false, g.private.Put(name, strings.ReplaceAll(text, g.repo.CommonDir+"/", g.Inside+"/repo/"), 0o666)
	})
}

// stateStamp changes whenever git changes the state, which it does by renaming
// files into these directories or appending to the reflog.
func (g *Guard) stateStamp() gitwt.Stamp {
	return stampTree(GitDir(g.Home), []string{".", "logs/HEAD", "info"}, "rebase-merge", "rebase-apply", "sequencer", "refs", "modules")
}

func (g *Guard) publishState(stamp gitwt.Stamp) error {
	if stamp == g.state && stamp != "" {
		return nil
	}
	text, err := g.private.Text("HEAD")
	head, ok := parseHead(text)
	if err != nil || !ok {
		return err // the agent has wrecked its git dir; keep what it last published
	}
	if err := g.publishObjects(); err != nil {
		return err
	}
	_, noIndex := g.private.Lstat("index")
	err = errors.Join(
		mirror.Copy(g.admin, g.private, ".", func(name string) bool {
			inTables := g.repo.Reftable && (slices.Contains(reftableRefs, gitwt.Ref(name)) || name == "refs" || name == "logs")
			return gitwt.IsState(name) && !g.steersGit(name) && !inTables && (name != "index" || noIndex == nil)
		}),
		g.publishObjects(), // those that the state has come to name meanwhile
		g.publishHead(head),
		g.publishPseudoRefs())
	if err == nil {
		g.state = stamp
	}
	return err
}

// publishHead detaches the worktree's HEAD if the agent is on a branch that is
// not its to move, or a commit from outside would move it.
func (g *Guard) publishHead(head gitwt.Head) error {
	if head.Ref != "" && !g.owns(head.Ref) {
		refs, err := g.readRefs()
		if err != nil {
			return err
		}
		if head = (gitwt.Head{Commit: refs[head.Ref]}); head.Commit == "" {
			return nil
		}
	}
	if now, err := g.hostHead(); err == nil && now.File() == head.File() {
		return nil
	}
	if head.Ref == "" && !g.whole(head.Commit) {
		return nil
	}
	if g.repo.Reftable {
		return g.Worktree.Git().SetHead(head)
	}
	return g.admin.Put("HEAD", head.File(), 0o666)
}

func (g *Guard) publishPseudoRefs() (err error) {
	if !g.repo.Reftable {
		return nil
	}
	for _, ref := range reftableRefs {
		text, _ := g.private.Text(string(ref))
		if id := gitwt.OID(strings.TrimSpace(text)); id.Valid() {
			err = errors.Join(err, g.Worktree.Git().Run("update-ref", "--no-deref", string(ref), string(id)))
		} else {
			err = errors.Join(err, g.Worktree.Git().Run("update-ref", "--no-deref", "-d", string(ref)))
		}
	}
	return err
}
