package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// mendGit repairs what a power cut does to git's files, which git does not sync.
func (m *Manager) mendGit() {
	c := m.newCheck(true)
	refs, err := m.checkedRefs()
	if err != nil {
		log.Print(err)
		return
	}
	for _, s := range m.sandboxes() {
		c.locks(s)
	}
	for _, s := range m.inPhase(mounted, parked, removed) {
		c.refs(s, refs)
		c.checkpoints(s, refs)
		c.tornAdmin(s)
	}
	c.strays(refs)
	c.unfinishedRefs()
	for _, f := range c.faults {
		log.Printf("at start: %s: %s (repaired: %t)", cmp.Or(f.Sandbox, "git"), f.What, f.Repaired)
	}
}

// checkedRefs returns the pins, and the branches of the sandboxes.
func (m *Manager) checkedRefs() (gitwt.Refs, error) {
	patterns := []gitwt.Ref{gitwt.OwnRefs}
	for _, s := range m.inPhase(mounted, parked) {
		patterns = append(patterns, s.record().Branch)
	}
	return m.Repo.SoundRefs(patterns...)
}

// tornAdmin empties a HEAD or an index that is only partly there, which has the
// sandbox's own repair register it again.
func (c *check) tornAdmin(s *sandbox) {
	for _, name := range [...]string{"HEAD", "index"} {
		if path := filepath.Join(s.worktree().Admin, name); gitwt.Torn(path) {
			c.note(s.record().Name, "git's "+name+" was only partly written", func() error { return os.Truncate(path, 0) })
		}
	}
}

// locks finds those that a power cut has left.
func (c *check) locks(s *sandbox) {
	for _, lock := range s.worktree().StaleLocks(s.pins(), s.record().Branch) {
		c.note(s.record().Name, "the lock "+lock+" is from before the last boot", func() error { return os.Remove(lock) })
	}
}

// refs checks those of a sandbox. Without its pin, git's gc could take its files.
func (c *check) refs(s *sandbox, refs gitwt.Refs) {
	r, repo, w := s.record(), s.m.Repo, s.worktree()
	if pin := s.pins() + basePin; refs[pin] != r.Base.Commit {
		c.note(r.Name, "the ref "+string(pin)+", which keeps its base from gc, is gone", func() error { return repo.ReplaceRef(pin, r.Base.Commit) })
	}
	for _, pin := range repo.BrokenRefs(s.pins(), refs) {
		if pin != s.pins()+basePin {
			c.note(r.Name, "the ref "+string(pin)+" leads to nothing", func() error { return repo.ReplaceRef(pin, "") })
		}
	}
	if r.live() && r.Branch != "" && refs[r.Branch] == "" && (w.IsOn(r.Branch) || len(repo.BrokenRefs(r.Branch, refs)) > 0) {
		c.note(r.Name, "its branch "+r.Branch.Branch()+" is gone", func() error {
			return repo.ReplaceRef(r.Branch, w.LastTip(r.Branch, r.Base.Commit))
		})
	}
}

// checkpoints checks what git has of them. A repair keeps their files and their
// commits, but not what was staged.
func (c *check) checkpoints(s *sandbox, refs gitwt.Refs) {
	r, repo := s.record(), s.m.Repo
	for _, cp := range r.Checkpoints {
		if cp.Head.Commit == "" || !s.m.Layers.Has(cp.Stack) {
			continue
		}
		if pin := s.pins() + gitwt.Ref(cp.name()); refs[pin] == "" {
			c.note(r.Name, fmt.Sprintf("checkpoint %q has no ref to keep its commit from gc", cp.Label), func() error { return repo.ReplaceRef(pin, cp.Head.Commit) })
		}
		index := s.dir(cp.name(), "index")
		_, noDir := os.Lstat(s.dir(cp.name()))
		if noDir != nil || gitwt.Torn(index) {
			c.note(r.Name, fmt.Sprintf("checkpoint %q has lost its index", cp.Label), func() error {
				return errors.Join(os.RemoveAll(index), os.MkdirAll(s.dir(cp.name()), 0o700), repo.Env("GIT_INDEX_FILE="+index).With("-c", "core.fsmonitor=").Run("read-tree", string(cp.Head.Commit)))
			})
		}
	}
}

// unfinishedRefs finds the empty refs of sandboxes that were being made, which
// the journal may never have heard of. They hold nothing, and make git's gc fail.
func (c *check) unfinishedRefs() {
	repo := c.m.Repo
	empty := slices.Concat(repo.EmptyRefs(gitwt.OwnRefs), repo.EmptyRefs(gitwt.BranchRef("")))
	if len(empty) == 0 {
		return
	}
	set, err := c.m.settings()
	live := c.m.inPhase(mounted, parked)
	for _, ref := range empty {
		ours := ref.Under(gitwt.OwnRefs) || err == nil && ref.Under(gitwt.BranchRef(set.branchPrefix))
		if ours && !slices.ContainsFunc(live, func(s *sandbox) bool { return ref == s.record().Branch || ref.Under(s.pins()) }) {
			c.note("", "the ref "+string(ref)+" is empty", func() error { return repo.ReplaceRef(ref, "") })
		}
	}
}
