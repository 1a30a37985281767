package guard

import (
	"errors"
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
	head, err := g.Worktree.HeadAmong(nil)
	if err != nil {
		return err
	}
	g.adopt(head.Ref)
	err = errors.Join(
		g.Worktree.UntieSubmodules(),
		mirror.Copy(g.private, g.admin, ".", func(name string) bool { return gitwt.IsState(name) && !g.keepsOwn(name) }),
		g.private.MakeDir("refs"),
		g.borrowObjects(),
		g.private.Put("HEAD", head.File(), 0o666),
		g.loadPseudoRefs(),
		g.syncConfig(),
		g.syncRefs(true))
	g.state = g.stateStamp()
	return err
}

func (g *Guard) loadPseudoRefs() error {
	if !g.repo.Reftable() {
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
	head, ok := gitwt.ParseHead(text)
	if err != nil || !ok {
		return err // the agent has wrecked its git dir; keep what it last published
	}
	if err := g.publishObjects(); err != nil {
		return err
	}
	reftable := g.repo.Reftable()
	_, noIndex := g.private.Lstat("index")
	err = errors.Join(
		mirror.Copy(g.admin, g.private, ".", func(name string) bool {
			inTables := reftable && (slices.Contains(reftableRefs, gitwt.Ref(name)) || name == "refs" || name == "logs")
			return gitwt.IsState(name) && name != "modules" && !inTables && (name != "index" || noIndex == nil)
		}),
		g.publishSubmodules(),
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
	if now, err := g.Worktree.HeadAmong(nil); err == nil && now.File() == head.File() {
		return nil
	}
	if head.Ref == "" && !g.whole(head.Commit) {
		return nil
	}
	if g.repo.Reftable() {
		return g.Worktree.Git().SetHead(head)
	}
	return g.admin.Put("HEAD", head.File(), 0o666)
}

func (g *Guard) publishPseudoRefs() (err error) {
	if !g.repo.Reftable() {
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
