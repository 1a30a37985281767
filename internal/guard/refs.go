package guard

import (
	"errors"
	"log"
	"maps"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// Under Config.Pins, refs named after the commits that they keep.
const (
	StashPins gitwt.Ref = "stash/" // each entry of the agent's stash
	KeptPins  gitwt.Ref = "kept/"  // commits on branches that were not the agent's to move
)

// exchanged reports whether a ref exists on both sides.
func exchanged(ref gitwt.Ref) bool {
	return ref != "refs/stash" && !ref.Under(gitwt.OwnRefs) && !gitwt.IsState(string(ref))
}

// An exchange is one three-way merge of the agent's refs and the repository's.
type exchange struct {
	private, shared gitwt.Refs
	pins            gitwt.Refs // the guard's, as they are
	in, out         []gitwt.RefUpdate
	deferred        bool // something is still to come in
}

// syncRefs exchanges refs. The repository's value wins wherever the agent's
// cannot be published; for the agent's current branch, only if afresh.
func (g *Guard) syncRefs(afresh bool) error {
	sharedStamp := stampTree(g.repo.CommonDir, []string{"packed-refs", "reftable/tables.list"}, "refs")
	privateStamp := g.privateRefsStamp()
	if !afresh && sharedStamp == g.sharedRefs && privateStamp == g.privateRefs && sharedStamp != "" && privateStamp != "" {
		return nil
	}
	x, symbolic, err := g.readBothSides()
	if err != nil {
		return err
	}
	g.plan(x, afresh)
	if err := errors.Join(g.planStash(x), g.publish(x)); err != nil {
		return err
	}
	switch err := g.writeRefs(x.in); {
	case errors.Is(err, errLocked):
		sharedStamp = "" // next time, then
	case err != nil:
		return err
	default:
		for _, u := range x.in {
			g.ledger.agree(u.Ref, u.New)
		}
	}
	for ref, target := range symbolic {
		if _, err := g.private.Lstat(string(ref)); err != nil && exchanged(ref) {
			_ = g.private.Put(string(ref), "ref: "+string(target)+"\n", 0o666) // a convenience, such as origin/HEAD
		}
	}
	if x.deferred {
		sharedStamp = ""
	}
	g.sharedRefs, g.privateRefs = sharedStamp, privateStamp
	return errors.Join(g.listForeign(x.shared), g.ledger.save())
}

func (g *Guard) privateRefsStamp() gitwt.Stamp {
	return stampTree(GitDir(g.Home), []string{"packed-refs", "logs/refs/stash"}, "refs")
}

func (g *Guard) readBothSides() (x *exchange, symbolic map[gitwt.Ref]gitwt.Ref, err error) {
	x = &exchange{pins: gitwt.Refs{}}
	if x.private, err = g.readRefs(); err != nil {
		return nil, nil, err
	}
	if x.shared, symbolic, err = g.repo.Refs("refs/", g.Pins); err != nil {
		return nil, nil, err
	}
	if _, err := g.private.Lstat("packed-refs"); err != nil {
		// A new git dir, or one that the agent has wiped: it has deleted nothing.
		maps.DeleteFunc(g.ledger.Agreed, func(ref gitwt.Ref, _ gitwt.OID) bool { return x.private[ref] == "" })
	}
	for ref, id := range x.shared {
		if ref.Under(g.Pins) {
			x.pins[ref] = id
		}
	}
	for ref := range symbolic {
		delete(x.private, ref)
	}
	return x, symbolic, nil
}

func (g *Guard) plan(x *exchange, afresh bool) {
	all := maps.Clone(g.ledger.Agreed)
	maps.Copy(all, x.private)
	maps.Copy(all, x.shared)
	for ref := range all {
		private, shared, agreed := x.private[ref], x.shared[ref], g.ledger.Agreed[ref]
		take := gitwt.RefUpdate{Ref: ref, Old: private, New: shared}
		switch {
		case !exchanged(ref):
		case private == shared:
			g.ledger.agree(ref, shared)
		case private == agreed && !afresh && g.isOn(ref):
			x.deferred = true // its files would not follow, and its next commit would undo the move
		case private == agreed:
			x.in = append(x.in, take)
			if !g.isOn(ref) {
				delete(g.ledger.Owned, ref) // somebody else's commits are on it now
			}
		case shared == agreed && g.mayMove(ref, x.shared):
			x.out = append(x.out, gitwt.RefUpdate{Ref: ref, Old: shared, New: private})
		case shared == "" && agreed == "" && !ref.Under("refs/heads/"): // the agent's alone, such as a tool's bookkeeping
		default:
			g.keep(x, ref, private)
			if afresh || !g.isOn(ref) {
				x.in = append(x.in, take)
			}
		}
	}
}

// isOn reports whether the agent has a branch checked out, which must then not
// move under it.
func (g *Guard) isOn(branch gitwt.Ref) bool {
	text, _ := g.private.Text("HEAD")
	head, _ := gitwt.ParseHead(text)
	return head.Ref == branch
}

// keep pins a commit that the agent has put on a branch that cannot be published.
func (g *Guard) keep(x *exchange, ref gitwt.Ref, id gitwt.OID) {
	if pin := g.Pins + KeptPins + gitwt.Ref(id); ref.Under("refs/heads/") && id != "" && x.pins[pin] == "" {
		x.pins[pin], x.out = id, append(x.out, gitwt.RefUpdate{Ref: pin, New: id, Force: true})
	}
}

func (g *Guard) planStash(x *exchange) error {
	reflog, err := g.private.Text("logs/refs/stash")
	if err != nil {
		return err
	}
	entries := map[gitwt.Ref]bool{}
	for _, id := range append(gitwt.ReflogEntries(reflog), x.private["refs/stash"]) {
		pin := g.Pins + StashPins + gitwt.Ref(id)
		if id != "" && x.pins[pin] == "" && !entries[pin] {
			x.out = append(x.out, gitwt.RefUpdate{Ref: pin, New: id, Force: true})
		}
		entries[pin] = true
	}
	for pin := range x.pins {
		if pin.Under(g.Pins+StashPins) && !entries[pin] {
			x.out = append(x.out, gitwt.RefUpdate{Ref: pin, Force: true})
		}
	}
	return nil
}

const reason = "publish from a held sandbox"

// publish updates the repository's refs, all at once if it can, and otherwise
// one by one, so that a bad one does not hold up the others.
func (g *Guard) publish(x *exchange) error {
	if len(x.out) == 0 {
		return nil
	}
	if err := g.publishObjects(); err != nil {
		return err
	}
	together := !g.deepened() && g.repo.UpdateRefs(reason, x.out...) == nil
	slices.SortFunc(x.out, func(a, b gitwt.RefUpdate) int { return len(a.New) - len(b.New) }) // deletions make way
	var failures error
	for i := 0; i < len(x.out); i++ {
		u := x.out[i]
		if !together && u.New != "" && !g.whole(u.New) {
			log.Printf("%s stays private to %s: the repository lacks objects that it needs", u.Ref, g.Worktree.Top)
			continue
		}
		if !together {
			if err := g.repo.UpdateRefs(reason, u); err != nil {
				if u.Ref.Under(g.Pins) || u.Ref == g.Branch {
					failures = errors.Join(failures, err)
				}
				g.keep(x, u.Ref, u.New)
				continue
			}
		}
		if exchanged(u.Ref) {
			if u.Old == "" && !u.Ref.Under("refs/remotes/") {
				g.ledger.Owned[u.Ref] = true
			}
			g.ledger.agree(u.Ref, u.New)
		}
	}
	return failures
}

// listForeign tells the hook which branches and tags to refuse. That is a
// courtesy, so that git fails at once; mayMove is what protects them.
func (g *Guard) listForeign(shared gitwt.Refs) error {
	var list []string
	for ref := range shared {
		if (ref.Under("refs/heads/") || ref.Under("refs/tags/")) && !g.owns(ref) {
			list = append(list, string(ref)+"\n")
		}
	}
	slices.Sort(list)
	return g.private.Put(foreignFile, "\n"+strings.Join(list, ""), 0o666)
}
