package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
	"github.com/wtfs-dev/wtfs/overlay"
)

// maxCheckpoints keeps a sandbox's record within one journal value.
const maxCheckpoints = 1000

func (c checkpoint) describe() api.Checkpointed {
	return api.Checkpointed{Label: c.Label, Time: c.Time, Head: string(c.Head.Commit)}
}

func (c checkpoint) name() string { return fmt.Sprint("checkpoints/", c.Stack) }

func (r *record) checkpoint(label string) (checkpoint, error) {
	if i := slices.IndexFunc(r.Checkpoints, func(c checkpoint) bool { return c.Label == label }); i >= 0 {
		return r.Checkpoints[i], nil
	}
	return checkpoint{}, fmt.Errorf("sandbox %q has no checkpoint %q; 'wtfs checkpoint --list' shows those that it has", r.Name, label)
}

// freeLabel returns prefix and a number above any that it has had after it.
func (r *record) freeLabel(prefix string) string {
	last := 0
	for _, c := range r.Checkpoints {
		if rest, ok := strings.CutPrefix(c.Label, prefix); ok {
			n, _ := strconv.Atoi(rest)
			last = max(last, n)
		}
	}
	return prefix + strconv.Itoa(last+1)
}

// Checkpoints lists a sandbox's checkpoints, oldest first.
func (m *Manager) Checkpoints(_ *api.Call, req api.Named) (list []api.Checkpointed, err error) {
	s, err := m.find(req.Name)
	if err != nil {
		return nil, err
	}
	for _, c := range s.record().Checkpoints {
		list = append(list, c.describe())
	}
	return list, nil
}

// Checkpoint records a sandbox's files, index and HEAD, or deletes such a record.
func (m *Manager) Checkpoint(call *api.Call, req api.CheckpointRequest) (api.Checkpointed, error) {
	s, err := m.claim(call, req.Name)
	if err != nil {
		return api.Checkpointed{}, err
	}
	defer s.op.Unlock()
	c, missing := s.record().checkpoint(req.Label)
	switch {
	case req.Delete && missing != nil:
		err = missing
	case req.Delete:
		err = errors.Join(s.dropCheckpoint(c), m.Layers.Collect())
	case missing == nil:
		err = fmt.Errorf("sandbox %q has a checkpoint %q already; choose another label, or --delete it", req.Name, req.Label)
	case len(req.Label) > 100 || text.Line(req.Label) != req.Label:
		err = api.Usage.Errorf("a label is at most 100 bytes of printable text")
	default:
		c, err = s.addCheckpoint(cmp.Or(req.Label, s.record().freeLabel("")), func(c checkpoint) error { return s.files.Load().tree.Fork(c.Stack) })
	}
	return c.describe(), err
}

// addCheckpoint saves git's state, records the checkpoint, and has freeze make
// its stack. One whose stack is missing after a kill is dropped.
func (s *sandbox) addCheckpoint(label string, freeze func(checkpoint) error) (c checkpoint, err error) {
	if len(s.record().Checkpoints) >= maxCheckpoints {
		return c, fmt.Errorf("a sandbox can have %d checkpoints at most; remove some with 'wtfs checkpoint --delete'", maxCheckpoints)
	}
	c = checkpoint{Label: label, Time: time.Now()}
	if _, err = s.open(); err == nil {
		err = s.m.checkRoom()
	}
	if err == nil {
		c.Stack, err = s.m.Layers.NewStackID()
	}
	if err != nil {
		return c, err
	}
	err = s.atOneInstant(func() (err error) {
		if c.Head, err = s.saveGitState(c); err == nil {
			err = syncTree(s.dir(c.name())) // or a power cut could leave the record with an empty index
		}
		if err != nil {
			return err
		}
		if err := s.update(func(r *record) { r.Checkpoints = append(slices.Clip(r.Checkpoints), c) }); err != nil {
			return err
		}
		return freeze(c)
	})
	if err != nil {
		err = errors.Join(err, s.dropCheckpoint(c))
	}
	return c, err
}

// syncTree makes dir durable: all that is in it, and the names that lead to it
// from the directory of all sandboxes.
func syncTree(dir string) error {
	sync := func(name string) error {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	}
	err := filepath.WalkDir(dir, func(name string, e os.DirEntry, err error) error {
		if err != nil || !e.IsDir() && !e.Type().IsRegular() {
			return err
		}
		return sync(name)
	})
	return errors.Join(err, sync(dir+"/.."), sync(dir+"/../.."), sync(dir+"/../../.."))
}

// tipFile, in a checkpoint's directory, has where the sandbox's branch was.
// HEAD does not say, during a rebase or on another branch.
const tipFile = "tip"

func (s *sandbox) saveGitState(c checkpoint) (gitwt.Head, error) {
	w := s.worktree()
	head, err := w.SaveState(s.dir(c.name()))
	if err != nil {
		return head, err
	}
	tip := head.Commit
	if branch := s.record().Branch; head.Ref != branch {
		if tip, err = s.m.Repo.Resolve(branch); err == nil {
			err = os.WriteFile(s.dir(c.name(), tipFile), []byte(tip), 0o600)
		}
		if err != nil {
			return head, err
		}
	}
	keepsake, err := w.Keepsake(s.dir(c.name()), head.Commit, tip)
	if err != nil {
		return head, err
	}
	return head, s.m.Repo.UpdateRefs("checkpoint", gitwt.RefUpdate{Ref: s.pins() + gitwt.Ref(c.name()), New: keepsake, Force: true})
}

func (s *sandbox) dropCheckpoint(c checkpoint) error {
	if err := s.m.Layers.Drop(c.Stack); err != nil {
		return err
	}
	return errors.Join(
		s.m.Repo.UpdateRefs("delete checkpoint", gitwt.RefUpdate{Ref: s.pins() + gitwt.Ref(c.name()), Force: true}),
		os.RemoveAll(s.dir(c.name())),
		s.update(func(r *record) {
			r.Checkpoints = without(r.Checkpoints, func(have checkpoint) bool { return have.Stack == c.Stack })
			r.Restoring = nil
		}))
}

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
