package fs

import (
	"log"

	"github.com/wtfs-dev/wtfs/overlay"
)

// A lookup is the kernel's hold on a node.
type lookup struct {
	count uint64
	paged bool // it may have some of the node's bytes
}

// knows reports whether v's kernel may have a node.
func (v *View) knows(id overlay.NodeID) bool {
	return id == overlay.Root || id < v.adoptedBelow || v.counted(id)
}

func (v *View) counted(id overlay.NodeID) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lookups[id].count > 0
}

func (v *View) remember(id overlay.NodeID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	l := v.lookups[id]
	l.count++
	v.lookups[id] = l
}

// notePages records that some of a node's bytes are going through the page cache.
func (v *View) notePages(id overlay.NodeID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if l, known := v.lookups[id]; known {
		v.lookups[id] = lookup{l.count, true}
	}
}

func (v *View) mayHavePages(id overlay.NodeID) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return id < v.adoptedBelow || v.lookups[id].paged
}

// Forget is the kernel dropping references to a node.
func (v *View) Forget(nodeID, count uint64) {
	if isAnswer(nodeID) {
		v.answers.drop(nodeID)
		return
	}
	id := overlay.NodeID(nodeID)
	v.mu.Lock()
	l := v.lookups[id]
	l.count -= min(l.count, count)
	if v.lookups[id] = l; l.count == 0 {
		delete(v.lookups, id)
	}
	v.mu.Unlock()
	if l.count == 0 {
		if err := v.tree.Release(id, v.group.inUse); err != nil {
			log.Printf("%s: free node %d: %v", v.Path, id, err)
		}
		if v.group.mayPredateTakeover(id) {
			v.group.probeLater()
		}
	}
}
