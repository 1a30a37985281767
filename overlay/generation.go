package overlay

import (
	"maps"

	"github.com/wtfs-dev/wtfs/journal"
)

// generations has the nodes whose generation is not 0.
type generations map[NodeID]uint64

// generationTable is by stack. It is durable because a view outlives its server,
// and the kernel fails an open file whose generation changes.
const generationTable journal.Table[generations] = "generation"

// Generation tells apart the lives of a node. The kernel treats a removed
// directory as dead for as long as anybody has it open, so one that a Restore
// brings back must come as another. A callback may call it.
func (t *Tree) Generation(id NodeID) uint64 { return (*t.generations.Load())[id] }

func (t *Tree) loadGenerations() error {
	g, _, err := generationTable.Get(t.store.journal, t.stack.key())
	t.generations.Store(&g)
	return err
}

// retireRemovedDirs advances the generation of each directory that is an orphan.
func (t *Tree) retireRemovedDirs() error {
	orphans, err := t.dir(orphanage)
	if err != nil || orphans.empty() {
		return err
	}
	next := generations{}
	maps.Copy(next, *t.generations.Load())
	for e := range orphans.after(0) {
		if n, err := t.node(e.Node); err == nil && n.isDir() {
			next[n.ID]++
		}
	}
	var b journal.Batch
	generationTable.Put(&b, t.stack.key(), next)
	if err := t.store.journal.Commit(&b); err != nil {
		return err
	}
	t.generations.Store(&next)
	return nil
}
