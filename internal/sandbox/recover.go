package sandbox

import (
	"errors"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/journal"
)

// A location is where the last daemon had things.
type location struct{ CommonDir, Anchor, RuntimeUser, RuntimeRepo string }

const locationTable journal.Table[location] = "location"

// recover first serves the mounts that the last server left, since callers are
// waiting on them, and then sees to everything else.
func (m *Manager) recover() error {
	err := recordTable.Each(m.Journal, "", func(_ string, r record) error {
		s := &sandbox{m: m, id: r.ID}
		s.rec.Store(&r)
		if m.all[r.ID] = s; r.named() {
			m.named[r.Name] = s
		}
		return nil
	})
	if err != nil {
		return err
	}
	last, _, err := locationTable.Get(m.Journal, "")
	if err != nil {
		return err
	}
	tookOver := m.takeOver(last)
	m.Serving()
	if err := errors.Join(m.clearDeadMounts(last), m.relocate(last)); err != nil {
		return err
	}
	if !tookOver { // perhaps after a power cut
		m.mendGit()
	}
	forEach(m.sandboxes(), (*sandbox).recover)
	if tookOver {
		m.sweepLater()
	} else if _, err := m.sweep(api.Background(), false); err != nil {
		log.Printf("sweep: %v", err)
	}
	return nil
}

// takeOver adopts what it can of the inherited descriptors, and closes the rest.
func (m *Manager) takeOver(last location) (tookOver bool) {
	m.runtime = newRuntimeDir(m.Repo.CommonDir)
	if len(m.Inherited) == 0 {
		return false
	}
	unclaimed := maps.Clone(m.Inherited)
	_, drained := m.Inherited[drainedName]
	m.Keeper.Drop(drainedName) // it stops being true at the first request
	if last.CommonDir == m.Repo.CommonDir {
		m.runtime = runtimeDir{last.RuntimeUser, last.RuntimeRepo} // the environment may be another's
		maps.DeleteFunc(unclaimed, m.adoptNamespace)
		forEach(m.sandboxes(), func(s *sandbox) error { return s.adopt(drained) })
		maps.DeleteFunc(unclaimed, func(path string, _ int) bool { return m.mounted[path] != nil })
	}
	for name, fd := range unclaimed {
		m.Keeper.Drop(name)
		_ = syscall.Close(fd)
	}
	return len(m.mounted) > 0
}

// drainedName is kept by a server that has answered every request that it read.
// Its successor then needs no resend, which older kernels lack.
const drainedName = "drained"

// NoteDrained tells the next server that HandOver has finished.
func (m *Manager) NoteDrained() { m.Keeper.Keep(drainedName, syscall.Stdin) } // any descriptor will do

func (s *sandbox) adopt(drained bool) (err error) {
	var adopted []*fs.View
	for _, recorded := range s.record().Views {
		fd, inherited := s.m.Inherited[recorded.Path]
		if !inherited {
			continue
		}
		f, failed := s.open()
		if failed == nil && !drained {
			failed = fs.Resend(fd)
		}
		var v *fs.View
		if failed == nil {
			v, failed = f.views.Adopt(recorded.Config, recorded.GitDir, fd)
		}
		if err = errors.Join(err, failed); failed == nil {
			adopted = append(adopted, v)
			s.m.noteMounted(v.Path, s)
		}
	}
	if h := s.record().Hold; h != nil && s.view(h.Kind) != nil {
		err = errors.Join(err, s.openGuard(h, resume))
	}
	s.applyHold()
	for _, v := range adopted {
		v.Resume()
	}
	return err
}

// clearDeadMounts detaches the repository's mounts that nobody serves. Those
// made when it was at another path are its own, unless this is a copy of it.
func (m *Manager) clearDeadMounts(last location) error {
	table, err := fs.MountTable()
	if err != nil {
		return err
	}
	_, notThere := os.Lstat(filepath.Join(last.CommonDir, api.StateDir))
	for _, mount := range slices.Backward(table) {
		ours := mount.Source == m.Repo.CommonDir || mount.Source == last.CommonDir && notThere != nil
		if ours && m.sandboxAt(mount.Path) == nil {
			if err := mount.Clear(); err != nil {
				log.Print(err)
			}
		}
	}
	return nil
}

// relocate follows a repository that has been moved or copied. Sandboxes whose
// root lay beside the checkout, or in it, move with it.
func (m *Manager) relocate(last location) error {
	now := location{m.Repo.CommonDir, m.anchor(), m.runtime.user, m.runtime.repo}
	if now == last {
		return nil
	}
	for _, s := range m.sandboxes() {
		rest, moved := strings.CutPrefix(s.record().Path, last.Anchor)
		if moved && last.Anchor != now.Anchor && (strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, ".wtfs/")) {
			if err := s.update(func(r *record) { r.Path = now.Anchor + rest }); err != nil {
				return err
			}
		}
	}
	b := journal.Batch{Frees: true}
	locationTable.Put(&b, "", now)
	return m.Journal.Commit(&b)
}

// recover finishes or undoes what was under way, and mounts what was mounted.
func (s *sandbox) recover() error {
	s.op.Lock()
	defer s.op.Unlock()
	var lost []view
	for _, v := range s.record().Views {
		if s.view(v.Kind) == nil {
			lost = append(lost, v)
			s.logged(s.forgetView(v.Config))
		}
	}
	switch s.record().Phase {
	case creating, scratch, purging:
		return s.destroy()
	case removing, returning:
		return s.finishRemoval()
	case removed:
		return nil
	}
	return errors.Join(s.repair(api.Background()), s.recoverHold(), s.remount(lost), s.recoverRestore())
}

// recoverHold ends a hold that has lost its view. Whoever had it has dead mounts.
func (s *sandbox) recoverHold() error {
	h := s.record().Hold
	if h == nil {
		return nil
	}
	if s.view(h.Kind) == nil {
		return s.endHold()
	}
	for _, holder := range h.Holders {
		s.watchHolder(holder)
	}
	return nil
}

func (s *sandbox) remount(lost []view) (err error) {
	if s.record().Phase == mounted {
		if err = s.mount(); err != nil {
			return errors.Join(err, s.enter(parked))
		}
	}
	if slices.ContainsFunc(lost, func(v view) bool { return v.Kind == fs.ReadOnly }) {
		_, err = s.mountView(fs.ReadOnly, s.worktree().ViewDir(), false)
	}
	return err
}
