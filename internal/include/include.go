package include

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// Config is what Snapshots need of the daemon.
type Config struct {
	Repo    *gitwt.Repo
	Journal *journal.Journal
	Layers  *overlay.Store
	Dir     string // for indexes; made when there is something to include
	Dropped func() // called when Layers.Collect has something to free
}

// Snapshots keeps a repository's included files ready for new sandboxes.
type Snapshots struct {
	Config

	// mu is held while git runs and files are copied. No FUSE request waits for it.
	mu       sync.Mutex
	opened   bool
	record   record
	index    *entry   // of record.Stack, or nil if it is not loaded
	verdicts verdicts // likewise
	plan     *plan
}

// A Request asks for a new sandbox's stack.
type Request struct {
	Top       string // of the checkout that the files come from
	Sandboxes string // the directory that they are mounted in, which is never included
	Config    gitwt.Config
	Base      overlay.Base
	Dirty     bool // the sandbox will get the checkout's uncommitted files too
}

// A Seed is what a sandbox with included files needs besides its stack.
type Seed struct {
	Mtimes  []int64 // for overlay.Base; not to be modified
	Shared  uint64  // no layer of the sandbox's own has so low an id
	Notices []string
}

// A plan is the result of one look at the checkout. It serves every request that
// was waiting when the look began, so a crowd of them costs about two.
type plan struct {
	began  time.Time
	top    string
	dated  manifest.Key // the commit that mtimes are for
	mtimes []int64
}

// Wanted reports whether the checkout at top has patterns.
func Wanted(top string) bool {
	if top == "" {
		return false
	}
	_, err := os.Stat(filepath.Join(top, File))
	return !errors.Is(err, fs.ErrNotExist)
}

// open reads the record, and clears up after a daemon that was killed. It needs s.mu.
func (s *Snapshots) open() (err error) {
	if s.opened {
		return nil
	}
	if s.record, _, err = recordTable.Get(s.Journal, ""); err != nil {
		return err
	}
	files, _ := os.ReadDir(s.Dir) // there may be none
	for _, f := range files {
		if strings.HasPrefix(f.Name(), ".") { // half written
			_ = os.Remove(filepath.Join(s.Dir, f.Name()))
		}
	}
	if len(s.record.Pending) > 0 {
		err = s.store(s.record)
	}
	s.opened = err == nil
	return err
}

// Seed creates the stack id with the included files as they are now, or later.
// The Seed is nil if there are none.
func (s *Snapshots) Seed(ctx context.Context, id overlay.StackID, req Request) (*Seed, error) {
	asked := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.open(); err != nil {
		return nil, err
	}
	if s.plan == nil || s.plan.began.Before(asked) || s.plan.top != req.Top {
		s.plan = nil
		next := &plan{began: time.Now(), top: req.Top}
		if err := s.refresh(ctx, &req); err != nil {
			return nil, fmt.Errorf("bring the files that %s names: %w", File, err)
		}
		s.plan = next
	}
	if s.index == nil {
		return nil, s.Layers.Create(id)
	}
	return s.seed(ctx, id, &req)
}

func (s *Snapshots) seed(ctx context.Context, id overlay.StackID, req *Request) (*Seed, error) {
	junctions, err := junction{staged: s.index, id: overlay.Root, dir: req.Base.Root}.junctions(nil)
	if err == nil {
		err = s.place(req, junctions)
	}
	if err == nil && s.plan.dated != req.Base.Root.Key {
		s.plan.dated = ""
		if s.plan.mtimes, err = s.date(ctx, req); err == nil {
			s.plan.dated = req.Base.Root.Key
		}
	}
	if err != nil {
		return nil, err
	}
	seed := &Seed{Mtimes: s.plan.mtimes, Shared: s.Journal.NextID() - 1, Notices: s.record.Notices}
	if err := s.fork(s.record.Placed, id); err != nil {
		return nil, err
	}
	base := req.Base
	base.Mtimes = seed.Mtimes
	tree, err := s.Layers.Open(id, base)
	if err != nil {
		return nil, err
	}
	parents := make([]overlay.Parent, len(junctions))
	for i, j := range junctions {
		parents[i] = j.parent()
	}
	now := time.Now()
	_ = os.Chtimes(s.indexFile(s.record.Stack), now, now) // if it is lost, the snapshot only expires early
	return seed, tree.Redate(parents)
}

// Expire frees the snapshot unless a sandbox has been made from it within a
// period, or is being made.
func (s *Snapshots) Expire(period time.Duration) error {
	if !s.mu.TryLock() {
		return nil
	}
	defer s.mu.Unlock()
	if err := s.open(); err != nil || s.record.Stack == 0 {
		return err
	}
	if used, err := os.Stat(s.indexFile(s.record.Stack)); err == nil && period > 0 && time.Since(used.ModTime()) < period {
		return nil
	}
	return s.drop()
}
