package sandbox

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/overlay"
)

// Restore returns a sandbox to a checkpoint, and makes one of the present.
func (m *Manager) Restore(call *api.Call, req api.CheckpointRequest) (api.Restored, error) {
	s, err := m.claim(call, req.Name)
	if err != nil {
		return api.Restored{}, err
	}
	defer s.op.Unlock()
	target, err := s.record().checkpoint(req.Label)
	if err != nil {
		return api.Restored{}, err
	}
	result := api.Restored{Label: req.Label, Undo: s.record().freeLabel("before-restore-")}
	_, err = s.addCheckpoint(result.Undo, func(present checkpoint) error {
		if err := s.update(func(r *record) { r.Restoring, r.Status = &restoring{target, present}, nil }); err != nil {
			return err
		}
		return s.files.Load().tree.Restore(target.Stack, present.Stack)
	})
	if err != nil {
		return result, err
	}
	return result, s.finishRestore()
}

// recoverRestore drops the checkpoints that a kill left without files, and
// finishes a restore that got as far as the files.
func (s *sandbox) recoverRestore() error {
	for _, c := range s.record().Checkpoints {
		if !s.m.Layers.Has(c.Stack) {
			if err := s.dropCheckpoint(c); err != nil {
				return err
			}
		}
	}
	if s.record().Restoring == nil {
		return nil
	}
	return s.finishRestore()
}

// finishRestore brings the kernel's caches and git into line with restored
// files. It can be repeated.
func (s *sandbox) finishRestore() error {
	f, err := s.open()
	if err != nil {
		return err
	}
	r := s.record().Restoring
	difference, err := f.tree.DifferenceFrom(r.Present.Stack)
	if err != nil {
		return err
	}
	f.views.Invalidate(&difference.Op)
	restoreGit := func() error { return s.loadGitState(r.Target) }
	if g := s.guard.Load(); g != nil {
		err = g.Rewrite(restoreGit)
	} else {
		err = restoreGit()
	}
	if err = errors.Join(err, s.repointSubmodules(), s.touchSources(f, difference.Files), f.views.ReleaseOrphans()); err != nil {
		return err
	}
	return s.update(func(r *record) { r.Restoring = nil })
}

func (s *sandbox) loadGitState(c checkpoint) error {
	w, branch := s.worktree(), s.record().Branch
	tip := c.Head.Commit
	if saved, err := os.ReadFile(s.dir(c.name(), tipFile)); err == nil {
		tip = gitwt.OID(saved)
	} else {
		c.Head.Ref = branch // which an undeletion may have renamed
	}
	if tip.Valid() {
		if err := s.m.Repo.UpdateRefs("restore checkpoint "+c.Label, gitwt.RefUpdate{Ref: branch, New: tip, Force: true}); err != nil {
			return err
		}
	}
	return errors.Join(w.LoadState(s.dir(c.name())), w.Git().SetHead(s.headFor(c.Head)))
}

// touchSources dates the restored files now, so that make and its kind do not
// take output built from their other versions for current. Ignored files keep
// their times: that is the output, and it must not seem newer than it is.
func (s *sandbox) touchSources(f *files, changed map[string]overlay.NodeID) error {
	var sources []overlay.Attr
	err := s.withFiles(func(top string) error {
		for _, path := range s.notIgnored(top, slices.Collect(maps.Keys(changed))) {
			if a, err := f.tree.Stat(changed[path]); err == nil { // or it has just been deleted
				sources = append(sources, a)
			}
		}
		return nil
	})
	// They keep their order, since one may have been generated from another.
	slices.SortFunc(sources, func(a, b overlay.Attr) int { return a.Mtime.Compare(b.Mtime) })
	now := time.Now()
	var op overlay.Op
	for i, a := range sources {
		if i > 0 && a.Mtime.After(sources[i-1].Mtime) {
			now = now.Add(time.Nanosecond)
		}
		if failed := f.tree.SetAttrs(&op, a.ID, overlay.Attrs{Mtime: &now}); !errors.Is(failed, syscall.ESTALE) {
			err = cmp.Or(err, failed)
		}
	}
	f.views.Invalidate(&op)
	return err
}

// notIgnored returns those of paths that are sources. If git cannot say, all are.
func (s *sandbox) notIgnored(top string, paths []string) []string {
	ignored, err := s.worktree().Ignored(top, paths)
	if err == nil {
		slices.Sort(ignored)
		return slices.DeleteFunc(paths, func(path string) bool { _, found := slices.BinarySearch(ignored, path); return found })
	}
	// Given the index, git refuses the whole question if one path is in a submodule.
	if others, err := s.m.Repo.NotIgnored(top, paths); err == nil {
		return others
	}
	return paths
}
