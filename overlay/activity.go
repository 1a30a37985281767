package overlay

import (
	"slices"
	"time"

	"github.com/wtfs-dev/wtfs/journal"
)

// maxRecalled bounds the changes that Activity reads back from the journal.
const maxRecalled = 1000

// Activity returns the changes since token, and the token that follows them.
// With no token it starts from the time since; what is older than the monitor
// then comes from the journal, which has each path's last change only.
func (t *Tree) Activity(token string, since time.Time) (changes []Change, next string, err error) {
	t.mu.Lock()
	m := &t.monitor
	start, ok := m.index(token)
	if !ok {
		start = 0
	}
	recent, next, until, layers := slices.Clone(m.changes[start:]), m.token(len(m.changes)), m.started, t.layers
	t.mu.Unlock()
	recent = slices.DeleteFunc(recent, func(c Change) bool { return c.repeat })
	if token == "" && since.Before(until) {
		changes, err = t.recall(layers, since, until)
	}
	return append(changes, recent...), next, err
}

func (t *Tree) recall(layers []*layer, since, until time.Time) ([]Change, error) {
	type event struct {
		link Link
		Change
	}
	var events []event
	add := func(l Link, verb Verb, when time.Time) {
		if when.After(since) && when.Before(until) {
			events = append(events, event{l, Change{Verb: verb, Time: when}})
		}
	}
	for _, l := range layers {
		dirs := map[NodeID]time.Time{}
		err := t.store.journal.EachNode(l.id, func(n journal.Node) error {
			if (&node{Node: n}).isDir() {
				dirs[n.ID] = n.Ctime
			} else if len(n.Links) > 0 {
				add(n.Links[0], Modified, n.Ctime)
			}
			return nil
		})
		if err == nil {
			err = t.store.journal.EachEntry(l.id, func(e journal.Entry) error {
				if e.Node == 0 {
					add(e.Link, Removed, dirs[e.Parent])
				}
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	var changes []Change
	for _, e := range events[max(0, len(events)-maxRecalled):] {
		if e.Path = t.Path(e.link.Parent, e.link.Name); e.Path != "" {
			changes = append(changes, e.Change)
		}
	}
	return changes, nil
}
