package overlay

import (
	"crypto/rand"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

const (
	// maxChanges bounds a monitor's memory. Whoever falls further behind is
	// told that anything may have changed.
	maxChanges = 32 << 10

	// maxMoved is how many paths a directory's move may report one by one.
	maxMoved = 4 << 10

	// settleTime is how long a change goes on being reported. The kernel
	// learns of a change after the Tree does, so somebody who is told of it at
	// once can still stat the file, get the old answer from the kernel's cache,
	// and take the file for unchanged.
	settleTime = time.Second

	// coalesceTime is how long changes to one file count as one. It is shorter
	// than settleTime, so that those left out are covered by the one kept.
	coalesceTime = settleTime / 4
)

// A Verb says what happened to a path.
type Verb string

// The verbs.
const (
	Created  Verb = "created"
	Modified Verb = "modified"
	Removed  Verb = "removed"
	Moved    Verb = "moved" // here or away
)

// A Change is something that happened to a path.
type Change struct {
	Path string // from the root; "" means that anything may have changed
	Verb Verb
	Time time.Time

	repeat bool // of an earlier report; see Answered
}

// A monitor remembers a Tree's recent changes, for as long as the Tree is open.
type monitor struct {
	epoch   string // tells its tokens from any other monitor's
	first   int    // the number of changes[0]
	changes []Change
	started time.Time
}

func newMonitor() monitor {
	return monitor{epoch: "wtfs-" + rand.Text()[:12] + "-", started: time.Now()}
}

func (m *monitor) add(changes ...Change) {
	if m.changes = append(m.changes, changes...); len(m.changes) > maxChanges {
		drop := len(m.changes) - maxChanges/2
		m.first, m.changes = m.first+drop, slices.Clone(m.changes[drop:])
	}
}

func (m *monitor) token(i int) string { return m.epoch + strconv.Itoa(m.first+i) }

// index returns where in m.changes a token points.
func (m *monitor) index(token string) (int, bool) {
	number, ours := strings.CutPrefix(token, m.epoch)
	n, err := strconv.Atoi(number)
	return n - m.first, ours && err == nil && n >= m.first && n-m.first <= len(m.changes)
}

// Token marks the present, for a Tree that nobody is changing.
func (t *Tree) Token() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.monitor.token(len(t.monitor.changes))
}

// ChangedSince returns every path that may have changed since token, and the
// token to ask with next. If known is false, any path may have.
func (t *Tree) ChangedSince(token string) (paths []string, next string, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := &t.monitor
	start, known := m.index(token)
	if !known {
		start = 0
	}
	settled := len(m.changes)
	for settled > start && time.Since(m.changes[settled-1].Time) < settleTime {
		settled--
	}
	if !known {
		return nil, m.token(settled), false
	}
	for _, c := range m.changes[start:] {
		if c.Path == "" {
			return nil, m.token(settled), false
		}
		paths = append(paths, c.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths), m.token(settled), true
}

// Answered tells the monitor that the kernel is about to hear of a change that
// began at start. If that has taken much of settleTime, those who were told of
// the change may have seen no sign of it, so it is reported again.
func (t *Tree) Answered(start time.Time) {
	if time.Since(start) < coalesceTime {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	m, now := &t.monitor, time.Now()
	since := start.Add(-coalesceTime) // an earlier report may have stood for it
	from := sort.Search(len(m.changes), func(i int) bool { return !m.changes[i].Time.Before(since) })
	if from == 0 && m.first > 0 {
		m.add(Change{Time: now, repeat: true})
		return
	}
	for _, c := range m.changes[from:] {
		if !c.repeat {
			m.add(Change{Path: c.Path, Time: now, repeat: true})
		}
	}
}

// Version returns a number that grows with every change to t.
func (t *Tree) Version() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.version
}

// LastChange returns when t last changed, or zero if not since it was opened.
func (t *Tree) LastChange() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed
}

var processStart = time.Now()

func sinceStart() time.Duration { return time.Since(processStart) + coalesceTime }

// log reports a change to a name. A name whose path cannot be read stands for all.
func (x *txn) log(verb Verb, l Link) {
	if path, reachable := x.t.path(l); reachable {
		x.changes = append(x.changes, Change{Path: path, Verb: verb, Time: x.now})
	}
}

// logChange reports a change to a node under each of its names.
func (x *txn) logChange(n *node) {
	if now := sinceStart(); now-n.logged >= coalesceTime {
		n.logged = now
		for _, l := range n.Links {
			x.log(Modified, l)
		}
	}
}

// logMove reports both ends of a move, and all that goes with a directory. Git
// has a way to name a whole directory, but its untracked cache then forgets only
// that directory's parent.
func (x *txn) logMove(n *node, from, to Link) {
	below, complete := []string{""}, true
	if n.isDir() {
		err := x.t.walk(n.ID, "/", func(path string, _ *node) bool {
			below = append(below, path)
			return len(below) <= maxMoved
		})
		complete = err == nil && len(below) <= maxMoved
	}
	for _, l := range [...]Link{from, to} {
		path, reachable := x.t.path(l)
		switch {
		case !reachable:
		case !complete || path == "":
			x.changes = append(x.changes, Change{Path: path, Verb: Moved, Time: x.now}, Change{Path: "", Verb: Moved, Time: x.now})
		default:
			for _, rest := range below {
				x.changes = append(x.changes, Change{Path: path + rest, Verb: Moved, Time: x.now})
			}
		}
	}
}
