package sandbox

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

// Get describes a sandbox.
func (m *Manager) Get(_ *api.Call, req api.Named) (api.Sandbox, error) {
	s, err := m.find(req.Name)
	if err != nil {
		return api.Sandbox{}, err
	}
	return s.describe(), nil
}

func (s *sandbox) describe() api.Sandbox {
	r := s.record()
	d := api.Sandbox{
		Name: r.Name, Path: r.Path, Branch: r.Branch.Branch(), State: api.Mounted, Temporary: r.Temporary,
		Base: string(r.Base.Commit), Port: r.Port, Created: r.Created, Active: s.lastActive(),
	}
	switch {
	case r.Phase == removed:
		d.State = api.Removed
	case r.Hold != nil && r.Hold.Kind == fs.Container:
		d.State, d.Holder = api.IsHeld, "container"
	case r.Hold != nil:
		if d.State, d.Holder = api.IsHeld, "run"; len(r.Hold.Holders) > 0 {
			d.HolderPID = r.Hold.Holders[0].PID
		}
	case s.view(fs.Public) == nil:
		d.State = api.Parked
	}
	return d
}

func (s *sandbox) lastActive() time.Time {
	times := []time.Time{s.record().Active}
	if f := s.files.Load(); f != nil {
		times = append(times, f.tree.LastChange())
	}
	if index, err := os.Lstat(s.worktree().Admin + "/index"); err == nil {
		times = append(times, index.ModTime())
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// List describes the live sandboxes, or the removed ones, by name.
func (m *Manager) List(call *api.Call, req api.ListRequest) ([]api.Sandbox, error) {
	sandboxes := m.inPhase(mounted, parked)
	if req.Removed {
		sandboxes = m.inPhase(removed)
	}
	slices.SortStableFunc(sandboxes, func(a, b *sandbox) int { return cmp.Compare(a.record().Name, b.record().Name) })
	list := make([]api.Sandbox, len(sandboxes))
	for i, s := range sandboxes {
		list[i] = s.describe()
	}
	if req.Brief || len(list) == 0 {
		return list, nil
	}
	set, err := m.settings()
	if err != nil {
		return nil, err
	}
	if !req.Removed {
		return list, m.summarize(call, sandboxes, list, set)
	}
	for i, s := range sandboxes {
		if removal := s.record().Removal; removal != nil {
			list[i].Expires = removal.Time.Add(set.period)
		}
	}
	return list, nil
}

func (m *Manager) summarize(call *api.Call, sandboxes []*sandbox, list []api.Sandbox, set settings) error {
	branches, _, err := m.Repo.Refs("refs/heads/")
	if err != nil {
		return err
	}
	paths := make([][]string, len(list))
	var done atomic.Int32
	progress := func(n int32) { call.Progressf("looking for changes, %d of %d sandboxes done", n, len(list)) }
	progress(0)
	forEach(sandboxes, func(s *sandbox) (err error) {
		i := slices.Index(sandboxes, s)
		list[i].Summary = new(api.Summary)
		if paths[i], err = s.summarize(list[i].Summary, branches, set); err != nil {
			list[i].Error = err.Error()
		}
		progress(done.Add(1))
		return nil
	})
	findOverlaps(list, paths)
	return nil
}

// summarize returns the paths that the sandbox has changed, committed or not.
func (s *sandbox) summarize(sum *api.Summary, branches gitwt.Refs, set settings) ([]string, error) {
	r := s.record()
	head, err := s.worktree().HeadAmong(branches)
	if err != nil {
		return nil, err
	}
	status, err := s.statusAt(head.Commit, s.readFiles)
	if err != nil {
		return nil, err
	}
	sum.Changes = len(status.Changed)
	if sum.Disk, err = s.m.Layers.Size(s.stack(), r.Base.Shared); err != nil {
		return nil, err
	}
	d, err := s.m.history.divergence(s.m.Repo, span{cmp.Or(branches[set.trunkOf(r)], r.Base.Commit), head.Commit, r.Merged})
	sum.Ahead, sum.Behind = d.ahead, d.behind
	return slices.Concat(d.paths, s.filesOf(status.Changed)), err
}

// maxUntracked bounds the files of one untracked directory that count towards overlaps.
const maxUntracked = 1000

// filesOf replaces each untracked directory with the files in it, since two
// sandboxes that make the same directory do not conflict for that.
func (s *sandbox) filesOf(changed []string) (paths []string) {
	f := s.files.Load()
	for _, path := range changed {
		if f != nil && strings.HasSuffix(path, "/") {
			paths = append(paths, f.tree.Files(path, maxUntracked)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

const pathsPerOverlap = 10

func findOverlaps(list []api.Sandbox, paths [][]string) {
	changedBy := map[string][]int{}
	for i := range list {
		slices.Sort(paths[i])
		paths[i] = slices.Compact(paths[i])
		for _, path := range paths[i] {
			changedBy[path] = append(changedBy[path], i)
		}
	}
	for i := range list {
		if len(paths[i]) == 0 {
			continue
		}
		overlaps := make([]api.Overlap, len(list))
		for _, path := range paths[i] {
			for _, other := range changedBy[path] {
				o := &overlaps[other]
				if o.Sandbox, o.Count = list[other].Name, o.Count+1; len(o.Paths) < pathsPerOverlap {
					o.Paths = append(o.Paths, path)
				}
			}
		}
		list[i].Overlaps = slices.Clone(slices.DeleteFunc(overlaps, func(o api.Overlap) bool { return o.Count == 0 || o.Sandbox == list[i].Name }))
	}
}
