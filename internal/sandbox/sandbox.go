package sandbox

import (
	"io"
	"log"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/guard"
	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// A sandbox is one of them, in any phase.
type sandbox struct {
	m  *Manager
	id uint64

	// op is held through each change to the sandbox. The atomics change only
	// under it, and may be read without.
	op    sync.Mutex
	rec   atomic.Pointer[record]
	files atomic.Pointer[files]
	guard atomic.Pointer[guard.Guard]
	door  io.Closer

	viewing  sync.Mutex // refreshing the read-only git dir
	watched  sync.Map   // the pids of the agent's git commands
	refusals refusalLog
	status   statusCache
}

// files is a sandbox's tree and its mounts.
type files struct {
	tree  *overlay.Tree
	views *fs.Group
}

// record returns the current record, which must not be modified.
func (s *sandbox) record() *record { return s.rec.Load() }

func (s *sandbox) key() string { return strconv.FormatUint(s.id, 10) }

// update changes the record and stores it. The slices in it are shared: change
// must replace them, not modify them.
func (s *sandbox) update(change func(*record)) error {
	r := *s.record()
	change(&r)
	b := journal.Batch{Frees: true}
	recordTable.Put(&b, s.key(), r)
	if err := s.m.Journal.Commit(&b); err != nil {
		return err
	}
	s.rec.Store(&r)
	return nil
}

func (s *sandbox) enter(p phase) error { return s.update(func(r *record) { r.Phase = p }) }

// dir returns a path in the sandbox's part of the state directory.
func (s *sandbox) dir(elements ...string) string {
	return s.m.Repo.Path(api.StateDir, "sandboxes", s.key(), filepath.Join(elements...))
}

// basePin, among a sandbox's pins, keeps the commit that its files come from.
const basePin = "base"

// pins is the prefix of the refs that keep the sandbox's objects from gc.
func (s *sandbox) pins() gitwt.Ref { return gitwt.OwnRefs + gitwt.Ref(s.key()+"/") }

func (s *sandbox) worktree() gitwt.Worktree { return s.m.Repo.Worktree(s.key(), s.record().Path) }

func (s *sandbox) stack() overlay.StackID { return overlay.StackID(s.id) }

// open returns the sandbox's files, opening them if need be. It needs op.
func (s *sandbox) open() (*files, error) {
	if f := s.files.Load(); f != nil {
		return f, nil
	}
	base, err := s.base()
	if err != nil {
		return nil, err
	}
	tree, err := s.m.Layers.Open(s.stack(), base)
	if err != nil {
		return nil, err
	}
	f := &files{tree, fs.NewGroup(tree, host{s}, s.m.Keeper)}
	s.files.Store(f)
	return f, nil
}

func (s *sandbox) base() (overlay.Base, error) {
	b := s.record().Base
	root, err := s.m.manifests.Load(b.Manifest)
	if err != nil {
		return overlay.Base{}, err
	}
	base := overlay.Base{Root: root, Files: s.m.checkouts, UID: b.UID, GID: b.GID, Umask: b.Umask, Time: b.Time}
	if b.Mtimes {
		base.Mtimes, err = s.loadMtimes()
	}
	return base, err
}

// view returns the mounted view of a kind, or nil.
func (s *sandbox) view(kind fs.Kind) *fs.View {
	if f := s.files.Load(); f != nil {
		return f.views.View(kind)
	}
	return nil
}

// publish brings the repository up to date with what a confined agent has done.
func (s *sandbox) publish() error {
	if g := s.guard.Load(); g != nil {
		return g.Publish()
	}
	return nil
}

// logged is the end of an error that no caller is waiting for.
func (s *sandbox) logged(err error) {
	if err != nil {
		log.Printf("sandbox %q: %v", s.record().Name, err)
	}
}
