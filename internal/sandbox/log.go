package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/journal"
)

// maxRefusals is how many of a sandbox's latest refusals the journal keeps.
const maxRefusals = 500

// refusalTable has a ring of them for each sandbox, under "id/slot".
const refusalTable journal.Table[refusal] = "refusal"

type refusal struct {
	Number uint64 // from 1
	Event  api.Event
}

type refusalLog struct {
	mu     sync.Mutex
	loaded bool
	last   uint64
}

// refusalsAfter needs s.refusals.mu.
func (s *sandbox) refusalsAfter(number uint64) (events []api.Event, err error) {
	l := &s.refusals
	if l.loaded && number >= l.last {
		return nil, nil
	}
	err = refusalTable.Each(s.m.Journal, s.key()+"/", func(_ string, r refusal) error {
		if l.last = max(l.last, r.Number); r.Number > number {
			events = append(events, r.Event)
		}
		return nil
	})
	l.loaded = err == nil
	return events, err
}

func (s *sandbox) addRefusal(r fs.Refusal) error {
	l := &s.refusals
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := s.refusalsAfter(l.last); err != nil {
		return err
	}
	l.last++
	var b journal.Batch
	refusalTable.Put(&b, fmt.Sprint(s.key(), "/", l.last%maxRefusals), refusal{l.last, api.Event{
		Time: time.Now(), Kind: "refused", Path: cmp.Or(r.Path, "."),
		Operation: r.Operation, Reason: r.Reason, PID: r.PID, Command: proc.Name(r.PID),
	}})
	return s.m.Journal.Commit(&b)
}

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
	f := s.files.Load()
	if f == nil {
		s.op.Lock()
		f, err = s.open()
		if s.op.Unlock(); err != nil {
			return logged, err
		}
	}
	changes, next, err := f.tree.Activity(req.Cursor.Changes, s.record().Created)
	for _, c := range changes {
		logged.Events = append(logged.Events, api.Event{Time: c.Time, Kind: string(c.Verb), Path: cmp.Or(c.Path, ".")})
	}
	logged.Cursor.Changes = next
	slices.SortStableFunc(logged.Events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	return logged, err
}
