package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

// lastRemoved returns the sandbox of a name that was removed last, or nil.
func (m *Manager) lastRemoved(name string) (last *sandbox) {
	var when time.Time
	for _, s := range m.sandboxes() {
		if r := s.record(); r.Phase == removed && r.Name == name && r.Removal.Time.After(when) {
			last, when = s, r.Removal.Time
		}
	}
	return last
}

// Undelete brings a removed sandbox back. It is no longer temporary, or it
// might be reclaimed again at once.
func (m *Manager) Undelete(_ *api.Call, req api.UndeleteRequest) (api.Sandbox, error) {
	set, err := m.settings()
	if err != nil {
		return api.Sandbox{}, err
	}
	gone := fmt.Errorf("no removed sandbox is called %q; 'wtfs list --removed' shows those that can be undeleted", req.Name)
	s := m.lastRemoved(req.Name)
	if s == nil {
		return api.Sandbox{}, gone
	}
	s.op.Lock()
	defer s.op.Unlock()
	before := s.record()
	if before.Phase != removed {
		return api.Sandbox{}, gone
	}
	r, err := s.returnAs(cmp.Or(req.As, req.Name), set)
	if err == nil {
		err = m.enlist(s, r)
	}
	if errors.As(err, new(nameTakenError)) {
		err = fmt.Errorf("sandbox %q exists; bring the removed one back under another name: wtfs undelete NAME NEW", r.Name)
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := s.comeBack(before.Branch); err != nil {
		return api.Sandbox{}, err
	}
	err = s.mount()
	return s.describe(), err
}

func (s *sandbox) returnAs(name string, set settings) (record, error) {
	r := *s.record()
	was := r.Branch
	r.Phase, r.Temporary, r.Active = returning, false, time.Now()
	if err := s.m.place(&r, name, set); err != nil {
		return r, err
	}
	if id, err := s.m.Repo.Resolve(r.Branch); err != nil || id != "" && id != r.Removal.Tip {
		if _, live := s.m.find(name); live == nil {
			return r, nameTakenError{name}
		}
		return r, cmp.Or(err, fmt.Errorf("the branch %s is in the way; bring the sandbox back under another name: wtfs undelete NAME NEW", r.Branch.Branch()))
	}
	if removal := *r.Removal; removal.Head.Ref == was {
		removal.Head.Ref, r.Removal = r.Branch, &removal
	}
	return r, nil
}

func (s *sandbox) comeBack(formerBranch gitwt.Ref) error {
	err := s.enter(returning)
	if err == nil {
		err = gitwt.RenameRebased(s.dir(asideDir), formerBranch, s.record().Branch)
	}
	if err == nil {
		err = s.reregister()
	}
	if err != nil {
		return errors.Join(err, s.finishRemoval())
	}
	if err := s.update(func(r *record) { r.Phase, r.Removal = parked, nil }); err != nil {
		return err
	}
	return s.m.Repo.UpdateRefs("undelete", gitwt.RefUpdate{Ref: s.pins() + removedPin, Force: true})
}

// reregister brings back the branch and the admin dir that a removal took. It can be repeated.
func (s *sandbox) reregister() error {
	r, repo := s.record(), s.m.Repo
	tip, head := r.Removal.Tip, r.Removal.Head
	if id, err := repo.Resolve(r.Branch); err != nil {
		return err
	} else if id == "" && tip != "" {
		if err := repo.UpdateRefs("undelete sandbox "+r.Name, gitwt.RefUpdate{Ref: r.Branch, New: tip}); err != nil {
			return err
		}
	}
	if s.worktree().Registered() {
		return nil
	}
	if _, err := os.Lstat(s.dir(asideDir)); err != nil {
		return s.rebuildAdmin()
	}
	return s.worktree().Register(s.dir(asideDir), s.headFor(head), func(string) error { return nil })
}

// headFor returns a HEAD that was saved earlier, detached if it was on a branch
// of somebody else's that has moved since.
func (s *sandbox) headFor(saved gitwt.Head) gitwt.Head {
	if saved.Ref == "" || saved.Ref == s.record().Branch || saved.Commit == "" {
		return saved
	}
	if now, _ := s.m.Repo.Resolve(saved.Ref); now == saved.Commit && !s.reserved(saved.Ref) {
		return saved
	}
	return gitwt.Head{Commit: saved.Commit}
}
