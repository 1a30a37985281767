package sandbox

import (
	"cmp"
	"slices"

	"github.com/wtfs-dev/wtfs/internal/api"
)

// Log returns a sandbox's changes and refusals.
func (m *Manager) Log(_ *api.Call, req api.LogRequest) (logged api.Logged, err error) {
	s, err := m.find(req.Name)
	if err != nil {
		return logged, err
	}
	s.refusals.mu.Lock()
	logged.Events, err = s.refusalsAfter(req.Cursor.Refusals)
	logged.Cursor.Refusals = s.refusals.last
	s.refusals.mu.Unlock()
	if err != nil {
		return logged, err
	}
	f, err := s.openLive()
	if err != nil {
		return logged, err
	}
	changes, next, err := f.tree.Activity(req.Cursor.Changes, s.record().Created)
	for _, c := range changes {
		logged.Events = append(logged.Events, api.Event{Time: c.Time, Kind: string(c.Verb), Path: cmp.Or(c.Path, ".")})
	}
	logged.Cursor.Changes = next
	slices.SortStableFunc(logged.Events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	return logged, err
}

// openLive is open for a caller without op.
func (s *sandbox) openLive() (*files, error) {
	if f := s.files.Load(); f != nil {
		return f, nil
	}
	s.op.Lock()
	defer s.op.Unlock()
	if r := s.record(); !r.live() {
		return nil, s.m.noSandbox(r.Name)
	}
	return s.open()
}
