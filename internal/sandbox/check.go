package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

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
func (m *Manager) Check(call *api.Call, req api.CheckRequest) (result api.Checked, err error) {
	call.Progressf("checking the journal")
	if err := m.Journal.Check(); err != nil { // nothing that it says can be trusted
		what := fmt.Sprintf("%v; copy out what you can, and run 'wtfs daemon stop --force' before a repair", err)
		return api.Checked{Faults: []api.Fault{{What: what}}}, nil
	}
	c := m.newCheck(req.Repair)
	for s := range counting(call, "checking", m.sandboxes()) {
		s.op.Lock()
		if r := s.record(); r.live() || r.Phase == removed {
			result.Sandboxes++
			c.sandbox(s)
		}
		s.op.Unlock()
	}
	call.Progressf("checking the layers and git's refs")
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
