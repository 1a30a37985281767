package guard

import "github.com/wtfs-dev/wtfs/gitwt"

// Leftovers is what only the private dir knows once a hold has ended.
type Leftovers struct {
	Stash []gitwt.OID // oldest first
	// Tips are the agent's HEAD and branches, if it has fetched with a depth:
	// those that lead to missing parents could not be published.
	Tips []gitwt.OID
}

// ReadLeftovers reads the private dir of a guard that is not open.
func ReadLeftovers(c Config) (left Leftovers, err error) {
	g, err := Open(c)
	if err != nil {
		return left, err
	}
	defer g.Close()
	reflog, err := g.private.Text("logs/refs/stash")
	if left.Stash = gitwt.ReflogEntries(reflog); err != nil || !g.deepened() {
		return left, err
	}
	text, _ := g.private.Text("HEAD") // without one there is no commit on it
	if head, ok := gitwt.ParseHead(text); ok && head.Commit != "" {
		left.Tips = append(left.Tips, head.Commit)
	}
	refs, err := g.readRefs()
	for ref, id := range refs {
		if ref.Under("refs/heads/") && id != g.ledger.Agreed[ref] {
			left.Tips = append(left.Tips, id)
		}
	}
	return left, err
}
