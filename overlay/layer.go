package overlay

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/wtfs-dev/wtfs/journal"
)

// maxIndexed bounds the memory of a layer's index and the time to build it.
const maxIndexed = 16 << 10

type layer struct {
	id     journal.LayerID
	stacks int // how many have it; guarded by Store.mu

	// mentions is a superset of the nodes that the layer has a record of or an
	// entry in, or nil if there are too many. It spares a deep stack a journal
	// read per layer. It changes only while the layer is a top, under that
	// Tree's mu.
	mentions map[NodeID]struct{}
	indexed  sync.Once

	// bytes is the size of the layer's content files, once it has been counted.
	bytes   atomic.Int64
	counted atomic.Bool
}

var errEnough = errors.New("enough") // ends a scan early

// index must have been called before the other methods.
func (l *layer) index(j *journal.Journal) {
	l.indexed.Do(func() {
		l.mentions = map[NodeID]struct{}{}
		err := j.EachID(l.id, func(id NodeID) error {
			if l.mention(id); l.mentions == nil {
				return errEnough
			}
			return nil
		})
		if err != nil {
			l.mentions = nil // reads go to the journal, and meet any real error there
		}
	})
}

func (l *layer) mention(id NodeID) {
	if len(l.mentions) >= maxIndexed {
		l.mentions = nil
	}
	if l.mentions != nil {
		l.mentions[id] = struct{}{}
	}
}

func (l *layer) mayMention(id NodeID) bool {
	_, ok := l.mentions[id]
	return ok || l.mentions == nil
}

func (l *layer) empty() bool { return l.mentions != nil && len(l.mentions) == 0 }

func layerIDs(layers []*layer) []journal.LayerID {
	ids := make([]journal.LayerID, len(layers), len(layers)+1)
	for i, l := range layers {
		ids[i] = l.id
	}
	return ids
}

// mentioning yields the layers that may mention id, top first.
func mentioning(layers []*layer, id NodeID) func(yield func(*layer) bool) {
	return func(yield func(*layer) bool) {
		for i := len(layers) - 1; i >= 0; i-- {
			l := layers[i]
			if l.mayMention(id) && !yield(l) || uint64(id) > uint64(l.id) {
				return
			}
		}
	}
}
