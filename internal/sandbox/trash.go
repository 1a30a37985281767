package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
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

// purgeNamed destroys the removed sandboxes of a name, and returns when their space is free.
func (m *Manager) purgeNamed(name string) error {
	for s := m.lastRemoved(name); s != nil; s = m.lastRemoved(name) {
		if err := s.purge(); err != nil {
			return err
		}
	}
	return m.Layers.Collect()
}

// purge destroys a sandbox, if it is still removed.
func (s *sandbox) purge() error {
	s.op.Lock()
	defer s.op.Unlock()
	if s.record().Phase != removed {
		return nil
	}
	return s.destroy()
}

// destroy deletes all that is left of a sandbox, in any phase. It can be
// repeated. The layers go first, since they are what fills a disk.
func (s *sandbox) destroy() error {
	if s.record().Phase == removed {
		s.rec.Store(withoutBranch(*s.record())) // the name may be another's by now
	}
	s.closeGuard()
	defer s.m.chores.start("forget namespaces", s.m.forgetNamespaces)
	if err := s.update(func(r *record) { r.Phase, r.Hold = purging, nil }); err != nil {
		return err
	}
	defer s.m.unname(s)
	if err := s.detach(); err != nil {
		return err
	}
	s.files.Store(nil)
	stacks := []overlay.StackID{s.stack()}
	for _, c := range s.record().Checkpoints {
		stacks = append(stacks, c.Stack)
	}
	if err := s.m.Layers.Drop(stacks...); err != nil {
		return err
	}
	if s.m.Journal.Room(0) != nil { // git needs room for its locks
		if err := s.m.Layers.Collect(); err != nil {
			return err
		}
	}
	if err := s.destroyGitState(); err != nil {
		return err
	}
	return s.forget()
}

func withoutBranch(r record) *record {
	r.Branch = ""
	return &r
}

func (s *sandbox) destroyGitState() error {
	r, repo := s.record(), s.m.Repo
	if err := os.MkdirAll(s.dir(), 0o700); err != nil {
		return err
	}
	if err := s.worktree().Unregister(s.dir(asideDir)); err != nil {
		return err
	}
	refs, _, err := repo.Refs(s.pins(), cmp.Or(r.Branch, s.pins()))
	if err != nil {
		return err
	}
	if refs[s.pins()+basePin] != "" {
		if err := s.deleteBranch(refs[r.Branch]); err != nil {
			return err
		}
	}
	var pins []gitwt.RefUpdate
	for ref := range refs {
		if ref.Under(s.pins()) {
			pins = append(pins, gitwt.RefUpdate{Ref: ref, Force: true})
		}
	}
	if err := repo.UpdateRefs("purge sandbox", pins...); err != nil {
		return err
	}
	s.logged(os.RemoveAll(s.dir())) // a container's user may own some of it
	return nil
}

func (s *sandbox) forget() error {
	var b journal.Batch
	recordTable.Delete(&b, s.key())
	if err := errors.Join(refusalTable.DeleteAll(s.m.Journal, s.key()+"/"), s.m.Journal.Commit(&b)); err != nil {
		return err
	}
	s.m.purged.Add(1)
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	delete(s.m.all, s.id)
	return nil
}

// lowDisk is the free space below which leftovers without work go early.
const lowDisk = 1 << 30

// purgeWorthless destroys removed sandboxes that had no work, oldest first,
// while less than want bytes are free.
func (m *Manager) purgeWorthless(want int64) (purged []string, err error) {
	worthless := slices.DeleteFunc(m.inPhase(removed), func(s *sandbox) bool {
		removal := s.record().Removal
		return removal == nil || removal.HadWork
	})
	for _, s := range worthless {
		if m.Journal.Room(want) == nil {
			break
		}
		if err := errors.Join(s.purge(), m.Layers.Collect()); err != nil {
			return purged, err
		}
		purged = append(purged, s.record().Name)
	}
	return purged, nil
}

// reclaimSpace is called by a writer that has found the disk full.
func (m *Manager) reclaimSpace() {
	m.checkouts.Shed()
	_, err := m.purgeWorthless(m.lowDisk())
	if err != nil {
		log.Printf("free space: %v", err)
	}
}

func (m *Manager) lowDisk() int64 {
	st, _ := m.Journal.Statfs() // if that fails, nothing is low
	return min(lowDisk, int64(st.Blocks)*st.Bsize/10)
}
