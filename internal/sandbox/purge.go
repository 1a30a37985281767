package sandbox

import (
	"cmp"
	"errors"
	"log"
	"os"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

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

// purgeExpendable destroys expendable sandboxes, oldest first, while the disk is
// low. It waits for no op: its caller may be a write that the op's holder is making.
func (m *Manager) purgeExpendable() (purged []string, err error) {
	want := m.lowDisk()
	for _, s := range m.inPhase(removed) {
		if m.Journal.Room(want) == nil {
			break
		}
		if !s.op.TryLock() {
			continue
		}
		if s.record().expendable() {
			if err = errors.Join(s.destroy(), m.Layers.Collect()); err == nil {
				purged = append(purged, s.record().Name)
			}
		}
		if s.op.Unlock(); err != nil {
			break
		}
	}
	return purged, err
}

// reclaimSpace is called by a writer that has found the disk full.
func (m *Manager) reclaimSpace() {
	m.checkouts.Shed()
	if _, err := m.purgeExpendable(); err != nil {
		log.Printf("free space: %v", err)
	}
}

func (m *Manager) lowDisk() int64 {
	st, _ := m.Journal.Statfs() // if that fails, nothing is low
	return min(lowDisk, int64(st.Blocks)*st.Bsize/10)
}
