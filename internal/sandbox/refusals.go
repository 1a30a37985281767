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
	opens  []api.Event // the latest refusals to open a file; at most recentOpens
}

const recentOpens = 32

// isEcho reports whether e only repeats a refusal. When touch cannot open a
// file, it goes on to set its times by name.
func (l *refusalLog) isEcho(e api.Event) bool {
	switch e.Operation {
	case "open", "create":
		l.opens = append(l.opens[max(0, len(l.opens)+1-recentOpens):], e)
	case "utimes":
		if i := slices.IndexFunc(l.opens, func(open api.Event) bool { return open.PID == e.PID && open.Path == e.Path }); i >= 0 {
			l.opens = slices.Delete(l.opens, i, i+1)
			return true
		}
	}
	return false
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
	e := api.Event{
		Time: time.Now(), Kind: "refused", Path: cmp.Or(r.Path, "."),
		Operation: r.Operation, Reason: r.Reason, PID: r.PID, Command: proc.Name(r.PID),
	}
	l := &s.refusals
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isEcho(e) {
		return nil
	}
	if _, err := s.refusalsAfter(l.last); err != nil {
		return err
	}
	l.last++
	var b journal.Batch
	refusalTable.Put(&b, fmt.Sprint(s.key(), "/", l.last%maxRefusals), refusal{l.last, e})
	return s.m.Journal.Commit(&b)
}
