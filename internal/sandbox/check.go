package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/storage"
	"github.com/wtfs-dev/wtfs/overlay"
)

// A check gathers faults, and repairs them if it may.
type check struct {
	m      *Manager
	repair bool
	keep   string
	layers overlay.Checker
	faults []api.Fault
}

func (m *Manager) newCheck(repair bool) *check {
	keep := storage.LostAndFound(m.Repo.Path(api.StateDir))
	return &check{m: m, repair: repair, keep: keep, layers: overlay.Checker{Repair: repair, Keep: filepath.Join(keep, "layers")}}
}

// note records a fault. A nil repair means that there is none.
func (c *check) note(sandbox, what string, repair func() error) {
	f := api.Fault{Sandbox: sandbox, What: what}
	if c.repair && repair != nil {
		err := repair()
		if f.Repaired = err == nil; err != nil {
			f.What += fmt.Sprintf(" (repairing it failed: %v)", err)
		}
	}
	c.faults = append(c.faults, f)
}

func (c *check) noteAll(sandbox string, faults []overlay.Fault, err error) {
	for _, f := range faults {
		c.faults = append(c.faults, api.Fault{Sandbox: sandbox, What: f.What, Repaired: f.Repaired, Harmless: f.Harmless})
	}
	if err != nil {
		c.note(sandbox, err.Error(), nil)
	}
}

// Check compares the journal, the contents and git's entries with each other.
// A sandbox's users wait while its files are checked.
func (m *Manager) Check(_ *api.Call, req api.CheckRequest) (result api.Checked, err error) {
	if err := m.Journal.Check(); err != nil { // nothing that it says can be trusted
		what := fmt.Sprintf("%v; copy out what you can, and run 'wtfs daemon stop --force' before a repair", err)
		return api.Checked{Faults: []api.Fault{{What: what}}}, nil
	}
	c := m.newCheck(req.Repair)
	for _, s := range m.sandboxes() {
		s.op.Lock()
		if r := s.record(); r.live() || r.Phase == removed {
			result.Sandboxes++
			c.sandbox(s)
		}
		s.op.Unlock()
	}
	faults, err := c.layers.Store(m.Layers)
	c.noteAll("", faults, err)
	refs, err := m.checkedRefs()
	if err != nil {
		return result, err
	}
	c.strays(refs)
	c.unfinishedRefs()
	if _, err := os.Lstat(c.keep); err == nil {
		result.Kept = c.keep
	}
	result.Faults = c.faults
	return result, nil
}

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

const allPins gitwt.Ref = "refs/wtfs/"

// checkedRefs returns the pins, and the branches of the sandboxes.
func (m *Manager) checkedRefs() (gitwt.Refs, error) {
	patterns := []gitwt.Ref{allPins}
	for _, s := range m.inPhase(mounted, parked) {
		patterns = append(patterns, s.record().Branch)
	}
	return m.Repo.SoundRefs(patterns...)
}

// sandbox needs s's op.
func (c *check) sandbox(s *sandbox) {
	r := s.record()
	c.locks(s)
	refs, err := s.m.Repo.SoundRefs(s.pins(), r.Branch)
	if err == nil {
		c.refs(s, refs)
		c.checkpoints(s, refs)
		err = c.files(s)
	}
	if err != nil {
		c.note(r.Name, err.Error(), nil)
	}
	if err := s.m.Repo.HasCheckout(r.Base.Commit); err != nil {
		c.note(r.Name, fmt.Sprintf("git lacks part of its base, commit %s; fetch that again (%v)", r.Base.Commit.Short(), err), nil)
	}
	if r.live() && s.worktree().Registered() {
		if err := s.worktree().CheckIndex(); err != nil {
			c.note(r.Name, "git cannot read its index; a repair makes a new one, with nothing staged", func() error { return c.replaceIndex(s) })
		}
	} else if r.live() {
		c.note(r.Name, "git has lost its worktree", func() error { return s.repair(api.Background()) })
	}
}

func (c *check) replaceIndex(s *sandbox) error {
	w := s.worktree()
	if err := errors.Join(os.MkdirAll(c.keep, 0o700), os.Rename(w.Admin+"/index", filepath.Join(c.keep, "index-"+s.key()))); err != nil {
		return err
	}
	return errors.Join(w.Git().With("-c", "core.fsmonitor=").Run("read-tree", "HEAD"), s.update(func(r *record) { r.Status = nil }))
}

func (c *check) files(s *sandbox) error {
	r := s.record()
	f, err := s.open()
	if err != nil {
		return err
	}
	faults, err := c.layers.Tree(f.tree)
	c.noteAll(r.Name, faults, err)
	f.views.Invalidate(&c.layers.Op)
	c.layers.Op = overlay.Op{}
	for _, cp := range r.Checkpoints {
		tree, err := s.m.Layers.Open(cp.Stack, *f.tree.Base())
		if faults = nil; err == nil {
			faults, err = c.layers.Frozen(tree)
		}
		for i := range faults {
			faults[i].What += fmt.Sprintf(", in checkpoint %q", cp.Label)
		}
		c.noteAll(r.Name, faults, err)
	}
	if r.Phase == removed {
		s.files.Store(nil)
	}
	return nil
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
	empty := slices.Concat(repo.EmptyRefs(allPins), repo.EmptyRefs(gitwt.BranchRef("")))
	if len(empty) == 0 {
		return
	}
	set, err := c.m.settings()
	live := c.m.inPhase(mounted, parked)
	for _, ref := range empty {
		ours := ref.Under(allPins) || err == nil && ref.Under(gitwt.BranchRef(set.branchPrefix))
		if ours && !slices.ContainsFunc(live, func(s *sandbox) bool { return ref == s.record().Branch || ref.Under(s.pins()) }) {
			c.note("", "the ref "+string(ref)+" is empty", func() error { return repo.ReplaceRef(ref, "") })
		}
	}
}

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
	names, _ := repo.RefNames(allPins) // a git that fails has been reported already
	for i, name := range names {
		names[i], _, _ = strings.Cut(strings.TrimPrefix(name, string(allPins)), "/")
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
	head, _ := w.Git().Head() // there may be no admin dir, or half of one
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
