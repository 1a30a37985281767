package sandbox

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/include"
)

// includes gives new sandboxes the files that .worktreeinclude names.
type includes struct {
	m         *Manager
	snapshots *include.Snapshots
}

func newIncludes(m *Manager) *includes {
	return &includes{m, &include.Snapshots{Config: include.Config{
		Repo: m.Repo, Journal: m.Journal, Layers: m.Layers, Dir: m.Repo.Path(api.StateDir, "include"),
		Dropped: func() { m.chores.start("free included files", m.Layers.Collect) },
	}}}
}

// top returns the checkout that included files come from: the main one, or in a
// repository without one the caller's. It is empty if there is neither.
func (in *includes) top(call *api.Call) string {
	return cmp.Or(in.m.Repo.Checkout, in.m.usersCheckout(call))
}

// seedFor creates a new sandbox's stack. Its files are not open yet.
func (in *includes) seedFor(call *api.Call, s *sandbox, set settings, req api.NewRequest) error {
	top := in.top(call)
	if !include.Wanted(top) {
		if top != "" {
			s.logged(in.snapshots.Expire(0))
		}
		return in.m.Layers.Create(s.stack())
	}
	base, err := s.base()
	if err != nil {
		return err
	}
	call.Progressf("copying what %s names", include.File)
	seed, err := in.snapshots.Seed(call, s.stack(), include.Request{
		Top: top, Sandboxes: rootOf(s.record()), Config: set.git, Base: base, Dirty: req.Dirty && call.Top == top,
	})
	if seed == nil || err != nil {
		return err
	}
	for _, notice := range seed.Notices {
		call.Noticef("%s", notice)
	}
	if err := s.saveMtimes(seed.Mtimes); err != nil {
		return err
	}
	return s.update(func(r *record) { r.Base.Mtimes, r.Base.Shared = true, seed.Shared })
}

// held reports whether there may be a snapshot to expire.
func (in *includes) held() bool {
	_, err := os.Lstat(in.snapshots.Dir)
	return err == nil
}

// expire frees the snapshot if the main checkout no longer asks for one, or no
// sandbox has been made for a period.
func (in *includes) expire(period time.Duration) error {
	if top := in.m.Repo.Checkout; top != "" && !include.Wanted(top) {
		period = 0
	}
	return in.snapshots.Expire(period)
}

const mtimesFile = "mtimes"

// saveMtimes stores overlay.Base.Mtimes. The caller records that it has.
func (s *sandbox) saveMtimes(mtimes []int64) error {
	data, err := binary.Append(nil, binary.LittleEndian, mtimes)
	if err = errors.Join(err, os.MkdirAll(s.dir(), 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(s.dir(mtimesFile), data, 0o600)
}

func (s *sandbox) loadMtimes() ([]int64, error) {
	data, err := os.ReadFile(s.dir(mtimesFile))
	if err != nil {
		return nil, err
	}
	mtimes := make([]int64, len(data)/8)
	_, err = binary.Decode(data, binary.LittleEndian, mtimes)
	return mtimes, err
}
