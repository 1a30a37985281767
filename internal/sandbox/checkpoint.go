package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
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
