package overlay

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// A state is what a path leads to, as far as git can tell.
type state struct {
	mode uint32
	text string
}

// A subject is a Tree under random changes, any of which may fail.
type subject struct {
	*Tree
	ids   []NodeID // of all that has a name, and of the root
	paths map[string]state
}

// check verifies the invariants, and brings ids and paths up to date.
func (s *subject) check(t *rapid.T) {
	s.ids, s.paths = []NodeID{Root}, map[string]state{}
	names := map[NodeID][]Link{}
	s.checkDir(t, Root, "", names)
	for id, want := range names {
		a := must(s.Stat(id))
		if len(a.Links) != len(want) || slices.ContainsFunc(want, func(l Link) bool { return !slices.Contains(a.Links, l) }) {
			t.Fatalf("node %d lists the names %v, and has %v", id, a.Links, want)
		}
		if a.Mode&syscall.S_IFMT != syscall.S_IFDIR && int(a.Nlink) != len(want) {
			t.Fatalf("node %d counts %d links, and has %v", id, a.Nlink, want)
		}
	}
}

func (s *subject) checkDir(t *rapid.T, id NodeID, prefix string, names map[NodeID][]Link) {
	var last uint64
	links := uint32(2)
	for _, e := range listAll(s.Tree, id) {
		found := must(s.Resolve(id, e.name))
		if e.position <= last || found.ID != e.id {
			t.Fatalf("%s%s is listed as %+v after position %d, and found as node %d", prefix, e.name, e, last, found.ID)
		}
		last, s.ids, names[e.id] = e.position, append(s.ids, e.id), append(names[e.id], Link{Parent: id, Name: e.name})
		if found.Mode&syscall.S_IFMT == syscall.S_IFDIR {
			links, s.paths[prefix+e.name] = links+1, state{mode: syscall.S_IFDIR}
			s.checkDir(t, e.id, prefix+e.name+"/", names)
			continue
		}
		text := make([]byte, found.Size)
		s.paths[prefix+e.name] = state{found.Mode, string(text[:must(s.Read(e.id, text, 0))])}
	}
	if got := must(s.Stat(id)).Nlink; got != links {
		t.Fatalf("directory %q counts %d links, and has %d", prefix, got, links)
	}
}

func (s *subject) someNode(t *rapid.T) NodeID { return rapid.SampledFrom(s.ids).Draw(t, "node") }

func (s *subject) someLink(t *rapid.T) Link {
	dirs := slices.DeleteFunc(slices.Clone(s.ids), func(id NodeID) bool { return must(s.Stat(id)).Mode&syscall.S_IFMT != syscall.S_IFDIR })
	return Link{Parent: rapid.SampledFrom(dirs).Draw(t, "dir"), Name: rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "name")}
}

func (s *subject) change(t *rapid.T) error {
	op, n := new(Op), rapid.Uint32Range(0, 2).Draw(t, "n")
	changes := []func() error{
		func() error { return s.Write(op, s.someNode(t), []byte{byte(n)}, 1, false) },
		func() error { return s.Rename(op, s.someLink(t), s.someLink(t), n) },
		func() error { return s.Create(op, s.someLink(t), Spec{Mode: syscall.S_IFREG}) },
		func() error { return s.Create(op, s.someLink(t), Spec{Mode: syscall.S_IFDIR}) },
		func() error { return s.Link(op, s.someLink(t), s.someNode(t)) },
		func() error { return s.Remove(op, s.someLink(t), n == 0) },
		func() error { return s.SetAttrs(op, s.someNode(t), Attrs{Size: new(int64(n))}) },
		func() error { return s.SetAttrs(op, s.someNode(t), Attrs{Perm: &n}) },
		func() error {
			return s.Allocate(op, s.someNode(t), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, Range{0, 1})
		},
		func() error { return s.ReleaseAll(func(NodeID) bool { return false }) },
	}
	return changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")]()
}

// age moves all that the monitor knows into the past.
func (t *Tree) age(by time.Duration) {
	for i := range t.monitor.changes {
		t.monitor.changes[i].Time = t.monitor.changes[i].Time.Add(-by)
	}
	for _, n := range t.nodes {
		n.logged -= by
	}
}

// After any time, a client that has asked the monitor and then looked at the tree
// must hear of each path that differs from what it saw. Time is moved by hand, so
// most changes come when no earlier report is still being repeated.
func TestMonitorReportsEveryDifference(t *testing.T) {
	store, base := scratchStore(t)
	rapid.Check(t, func(t *rapid.T) {
		s := &subject{Tree: scratchTree(store, base)}
		s.check(t)
		token, checkpoints := s.Token(), []StackID{}
		poll := func(t *rapid.T, wantKnown bool) {
			before := s.paths
			s.check(t)
			s.age(rapid.SampledFrom([]time.Duration{settleTime, settleTime, coalesceTime / 2, 0}).Draw(t, "wait"))
			reported, next, known := s.ChangedSince(token)
			if token = next; !known && wantKnown {
				t.Fatal("the monitor gave up")
			}
			for _, path := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(s.paths))) {
				if known && before[path] != s.paths[path] && !slices.Contains(reported, path) {
					t.Fatalf("%s went from %v to %v, and the monitor reports %q", path, before[path], s.paths[path], reported)
				}
			}
		}
		change := func(t *rapid.T) {
			if err := s.change(t); err != nil && !isErrno(err) {
				t.Fatal(err)
			}
			poll(t, true)
		}
		t.Repeat(map[string]func(*rapid.T){
			"change": change, "change again": change, "change once more": change,
			"checkpoint": func(*rapid.T) {
				checkpoints = append(checkpoints, must(store.NewStackID()))
				check(s.Fork(checkpoints[len(checkpoints)-1]))
			},
			"restore": func(t *rapid.T) {
				if len(checkpoints) == 0 {
					t.Skip()
				}
				before, present := s.paths, must(store.NewStackID())
				check(s.Restore(rapid.SampledFrom(checkpoints).Draw(t, "checkpoint"), present))
				s.age(settleTime)
				poll(t, false)
				s.checkDifference(t, before, must(s.DifferenceFrom(present)))
			},
			"read the journal again": func(t *rapid.T) {
				before := s.paths
				s.Shrink()
				if s.check(t); !maps.Equal(s.paths, before) {
					t.Fatalf("the journal has %v, and the caches had %v", s.paths, before)
				}
			},
		})
	})
}

func (s *subject) checkDifference(t *rapid.T, before map[string]state, d *Difference) {
	listed := slices.Collect(maps.Values(d.Files))
	for path, now := range s.paths {
		was, existed := before[path]
		if now.mode != syscall.S_IFDIR && (!existed || was.text != now.text) && !slices.Contains(listed, must(s.Resolve(Root, path)).ID) {
			t.Fatalf("%s has other bytes, and the difference has only %v", path, d.Files)
		}
	}
}

func isErrno(err error) bool {
	_, bare := err.(syscall.Errno) //nolint:errorlint // wrapping is the distinction
	return bare
}

func TestMonitorGivesUpRatherThanForget(t *testing.T) {
	create := func(tree *Tree, parent NodeID, name string, mode uint32) (id NodeID) {
		check(tree.Create(&Op{Born: func(a Attr) { id = a.ID }}, Link{Parent: parent, Name: name}, Spec{Mode: mode}))
		return id
	}
	store, base := scratchStore(t)
	for name, prepare := range map[string]func(*Tree) func(){
		"too many changes": func(tree *Tree) func() {
			return func() { tree.monitor.add(slices.Repeat([]Change{{Path: "a"}}, maxChanges+1)...) }
		},
		"a big directory moves": func(tree *Tree) func() {
			big := create(tree, Root, "big", syscall.S_IFDIR)
			for i := range maxMoved {
				create(tree, big, fmt.Sprint(i), syscall.S_IFREG)
			}
			return func() {
				check(tree.Rename(new(Op), Link{Parent: Root, Name: "big"}, Link{Parent: Root, Name: "moved"}, 0))
			}
		},
		"a path is too long": func(tree *Tree) func() {
			deep := Root
			for range 20 {
				deep = create(tree, deep, strings.Repeat("d", MaxName), syscall.S_IFDIR)
			}
			return func() { create(tree, deep, "file", syscall.S_IFREG) }
		},
	} {
		tree := scratchTree(store, base)
		change, token := prepare(tree), tree.Token()
		change()
		if paths, _, known := tree.ChangedSince(token); known {
			t.Errorf("%s: the monitor answers with %d paths", name, len(paths))
		}
	}
}
