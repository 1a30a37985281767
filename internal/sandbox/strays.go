package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

// strays finds what git and the state directory have of sandboxes that the
// journal does not know. Their ids would be given out again if it is a new one.
func (c *check) strays(refs gitwt.Refs) {
	m := c.m
	for _, id := range idsOutsideJournal(m.Repo) {
		m.mu.RLock()
		s := &sandbox{m: m, id: id}
		_, known := m.all[id]
		m.mu.RUnlock()
		if !known && slices.Contains(idsOutsideJournal(m.Repo), id) { // it may just have been purged
			c.note("", fmt.Sprintf("git has entries of a sandbox, number %d, that the journal lacks", id), func() error { return c.clearStray(s, refs) })
		}
	}
}

// idsOutsideJournal returns the ids that name admin dirs, pins and sandboxes' directories.
func idsOutsideJournal(repo *gitwt.Repo) (ids []uint64) {
	names, _ := repo.RefNames(gitwt.OwnRefs) // a git that fails has been reported already
	for i, name := range names {
		names[i], _, _ = strings.Cut(strings.TrimPrefix(name, string(gitwt.OwnRefs)), "/")
	}
	admins, _ := os.ReadDir(repo.Path("worktrees")) // there may be none
	for _, e := range admins {
		if id, ok := repo.SandboxID(repo.Path("worktrees", e.Name())); ok {
			names = append(names, id)
		}
	}
	dirs, _ := os.ReadDir(repo.Path(api.StateDir, "sandboxes"))
	for _, e := range dirs {
		if inside, _ := os.ReadDir(repo.Path(api.StateDir, "sandboxes", e.Name())); len(inside) > 0 {
			names = append(names, e.Name())
		}
	}
	for _, name := range names {
		if id, err := strconv.ParseUint(name, 10, 64); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// clearStray keeps all that could be work: the directories in lost+found, and
// the commits under refs/wtfs-lost. The branch stays.
func (c *check) clearStray(s *sandbox, refs gitwt.Refs) error {
	repo, w := c.m.Repo, c.m.Repo.Worktree(s.key(), "")
	keep, lost := filepath.Join(c.keep, "sandbox-"+s.key()), gitwt.Ref("refs/wtfs-lost/"+s.key()+"/")
	head, _ := w.Head() // there may be no admin dir, or half of one
	base := refs[s.pins()+basePin]
	var updates []gitwt.RefUpdate
	for ref, id := range refs {
		if name, ours := strings.CutPrefix(string(ref), string(s.pins())); ours {
			if updates = append(updates, gitwt.RefUpdate{Ref: ref, Force: true}); name != basePin {
				updates = append(updates, gitwt.RefUpdate{Ref: lost + gitwt.Ref(name), New: id, Force: true})
			}
		}
	}
	if head.Commit != "" && head.Commit != base {
		updates = append(updates, gitwt.RefUpdate{Ref: lost + "head", New: head.Commit, Force: true})
	}
	err := errors.Join(os.MkdirAll(keep, 0o700), c.m.Journal.SkipIDs(s.id), w.Unregister(keep+"/git"))
	for _, ref := range repo.BrokenRefs(s.pins(), refs) {
		err = errors.Join(err, repo.ReplaceRef(ref, ""))
	}
	if _, missing := os.Lstat(s.dir()); missing == nil {
		err = errors.Join(err, os.Rename(s.dir(), keep+"/state"))
	}
	if err != nil {
		return err
	}
	return repo.UpdateRefs("set aside a lost sandbox", updates...)
}
