package overlay

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
)

type listed struct {
	name     string
	position uint64
	id       NodeID
}

// listAll leaves out "." and "..", and takes a call for every two entries.
func listAll(t *Tree, id NodeID) (all []listed) {
	for position, room := uint64(firstPosition-1), 0; room == 0; {
		room = 2
		check(t.List(id, position, func(name string, at uint64, a Attr) bool {
			all, position, room = append(all, listed{name, at, a.ID}), at, room-1
			return room > 0
		}))
	}
	return all
}

// churn makes, replaces, moves and removes names among those that stay, freezes
// layers and empties the caches.
func churn(tree *Tree, stays []string, round int) {
	at := func(name string) Link { return Link{Parent: Root, Name: name} }
	for _, name := range []string{"new", fmt.Sprint("passing-", round), "c"} {
		check(tree.Create(new(Op), at("made"), Spec{Mode: syscall.S_IFREG}))
		check(tree.Rename(new(Op), at("made"), at(name), 0))
	}
	check(tree.Rename(new(Op), at("new"), at(stays[round%len(stays)]), 0))
	check(tree.Remove(new(Op), at("c"), false))
	if round >= 10 {
		check(tree.Remove(new(Op), at(fmt.Sprint("passing-", round-10)), false))
	}
	switch round % 50 {
	case 0:
		check(tree.Fork(must(tree.store.NewStackID())))
	case 25:
		tree.Shrink()
	}
}

func TestListingHasEachLastingNameOnce(t *testing.T) {
	tree, stays := scratchTree(scratchStore(t)), []string{"d"}
	for i := range 40 {
		stays = append(stays, fmt.Sprint("stays-", i))
		check(tree.Create(new(Op), Link{Parent: Root, Name: stays[i+1]}, Spec{Mode: syscall.S_IFREG}))
		churn(tree, stays, i)
	}
	var writer sync.WaitGroup
	defer writer.Wait()
	steps := make(chan struct{})
	writer.Go(func() {
		defer close(steps)
		for round := 40; round < 500; round++ {
			churn(tree, stays, round)
			steps <- struct{}{}
		}
	})
	// Each entry waits for a round, and is read during the next.
	for more := true; more; {
		seen := map[string]int{}
		for position, last := uint64(0), ^uint64(0); position != last && len(seen) < 1000; {
			_, more = <-steps
			last = position
			check(tree.List(Root, position, func(name string, at uint64, _ Attr) bool {
				seen[name]++
				position = at
				return len(seen)%4 != 0
			}))
		}
		for _, name := range append([]string{".", "..", "a", "b"}, stays...) {
			if seen[name] != 1 {
				t.Errorf("%s was listed %d times", name, seen[name])
			}
		}
	}
}
