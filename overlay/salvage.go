package overlay

import (
	"errors"
	"maps"
	"slices"

	"github.com/wtfs-dev/wtfs/journal"
)

// Salvage protects the contents that are newer than a journal that has lost its
// end. Ordinarily they would pass for the leftovers of unfinished writes, and be
// cut off or replaced. A file that has grown is taken as it is, and one with no
// record is moved to the directory keep. No Tree may be open.
func (s *Store) Salvage(keep string) error {
	last, err := s.lastIDOnDisk()
	if err := errors.Join(err, s.journal.SkipIDs(last)); err != nil {
		return err
	}
	c := Checker{Repair: true, Keep: keep}
	for _, id := range slices.Collect(maps.Keys(s.layers)) {
		if err := errors.Join(s.acceptGrowth(id), c.strays(s, id)); err != nil {
			return err
		}
	}
	_, err = c.Store(s)
	return err
}

func (s *Store) lastIDOnDisk() (last uint64, err error) {
	layers, err := numbered[journal.LayerID](s.files.dir)
	for _, l := range layers {
		nodes, failed := numbered[uint64](s.files.layerDir(l))
		last, err = slices.Max(append(nodes, last, uint64(l))), errors.Join(err, failed)
	}
	return last, err
}

func (s *Store) acceptGrowth(layer journal.LayerID) error {
	return s.journal.EachNode(layer, func(n journal.Node) error {
		length, err := s.files.length(journal.Content{Layer: layer, Node: n.ID})
		if err != nil || length <= n.Size || n.Data != journal.DataOwn && n.Data != journal.DataNone {
			return err
		}
		n.Data = journal.DataOwn
		return s.resize(layer, n, length)
	})
}
