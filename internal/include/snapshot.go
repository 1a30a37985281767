package include

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

const recordTable journal.Table[record] = "snapshot"

// A record names the stacks that this package owns. Each is recorded as Pending
// before it exists and until it is whole, and so is one that is being dropped.
type record struct {
	Stack, Placed overlay.StackID
	Pending       []overlay.StackID

	Depth     int   // how many refreshes Stack has had since it was one layer
	Forgotten int64 // how many nodes those have deleted

	Placement string   // what Placed was made for
	Notices   []string // about what Placed lacks
}

// store makes r the record, and drops what it has as Pending.
func (s *Snapshots) store(r record) error {
	if err := s.write(r); err != nil || len(r.Pending) == 0 {
		return err
	}
	if err := s.Layers.Drop(r.Pending...); err != nil {
		return err
	}
	for _, id := range r.Pending {
		_ = os.Remove(s.indexFile(id)) // most have none
	}
	s.Dropped()
	r.Pending = nil
	return s.write(r)
}

func (s *Snapshots) write(r record) error {
	b := journal.Batch{Frees: true}
	if r.Stack == 0 && len(r.Pending) == 0 {
		recordTable.Delete(&b, "")
	} else {
		recordTable.Put(&b, "", r)
	}
	err := s.Journal.Commit(&b)
	if err == nil {
		s.record = r
	}
	return err
}

// advance has build make a stack and change the record to use it. The stacks that
// the record then lacks are dropped.
func (s *Snapshots) advance(build func(overlay.StackID, *record) error) error {
	id, err := s.Layers.NewStackID()
	if err != nil {
		return err
	}
	before := s.record
	before.Pending = append(slices.Clip(before.Pending), id)
	if err := s.write(before); err != nil {
		return err
	}
	after := before
	if err := build(id, &after); err != nil {
		return errors.Join(err, s.store(before))
	}
	after.Pending = slices.DeleteFunc(slices.Concat(before.Pending, []overlay.StackID{before.Stack, before.Placed}),
		func(id overlay.StackID) bool { return id == 0 || id == after.Stack || id == after.Placed })
	return s.store(after)
}

// drop frees the snapshot. Sandboxes keep what they have of it.
func (s *Snapshots) drop() error {
	r := s.record
	s.index, s.verdicts, s.plan = nil, nil, nil
	if r.Stack == 0 {
		return nil
	}
	return errors.Join(s.store(record{Pending: slices.Concat(r.Pending, []overlay.StackID{r.Stack, r.Placed})}), os.RemoveAll(s.Dir))
}

func (s *Snapshots) indexFile(id overlay.StackID) string {
	return filepath.Join(s.Dir, fmt.Sprint(id))
}

// loadIndex leaves s.index nil if it is lost. The next refresh then starts afresh.
func (s *Snapshots) loadIndex() {
	if !s.Layers.Has(s.record.Stack) {
		s.index = nil
	} else if s.index == nil {
		s.index = load[*entry](s.indexFile(s.record.Stack))
	}
}

// load returns what save stored, or the zero value: all of it can be made again.
func load[T any](name string) (value T) {
	f, err := os.Open(name)
	if err != nil {
		return value
	}
	defer f.Close()
	var loaded T
	if gob.NewDecoder(f).Decode(&loaded) != nil {
		return value
	}
	return loaded
}

func save(name string, value any) error {
	f, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // it does nothing after a replacement
	if err := gob.NewEncoder(f).Encode(value); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// refresh brings the snapshot up to date with the checkout.
func (s *Snapshots) refresh(ctx context.Context, req *Request) error {
	want, err := s.included(req.Top)
	if err != nil {
		return err
	}
	if len(want) == 0 {
		return s.drop()
	}
	top, err := openTop(req.Top)
	if err != nil {
		return err
	}
	defer top.close()
	s.loadIndex()
	index := &entry{ID: overlay.Staging, Stamp: stamp{Mode: unix.S_IFDIR | 0o700}}
	err = together(ctx, func(c *crew) {
		scanner := scanner{crew: c}
		_ = unix.Stat(req.Sandboxes, &scanner.sandboxes) // it need not exist yet
		index.Children = scanner.scanAll(top, s.index, len(want), func(i int) (string, *selection) { return want[i].name, want[i] })
	})
	if err != nil || s.index != nil && slices.Equal(index.Children, s.index.Children) {
		return err
	}
	err = s.advance(func(id overlay.StackID, r *record) error {
		return s.copy(ctx, site{top, overlay.Staging, ""}, req.Top, index, id, r)
	})
	if err != nil {
		s.index = nil // whichever snapshot the record now has, its index is on disk
		return err
	}
	if s.index = index; s.worn() {
		return s.advance(s.flatten)
	}
	return nil
}

// copy makes the stack id, and completes the index of it that a scan began.
func (s *Snapshots) copy(ctx context.Context, top site, path string, index *entry, id overlay.StackID, r *record) (err error) {
	if s.index == nil {
		*r, err = record{}, s.Layers.Create(id)
	} else {
		err = s.fork(r.Stack, id)
	}
	if err != nil {
		return err
	}
	c := copier{top: path}
	if c.into, err = s.Layers.Import(id); err != nil {
		return err
	}
	err = together(ctx, func(crew *crew) {
		c.crew = crew
		c.fail(c.fill(top, journal.Node{ID: overlay.Staging, Mode: index.Stamp.Mode, UID: owner}, s.index, index))
	})
	if err != nil {
		return err
	}
	*r = record{Stack: id, Depth: r.Depth + 1, Forgotten: r.Forgotten + c.forgotten.Load()}
	return errors.Join(c.into.Finish(), save(s.indexFile(id), index))
}

func (s *Snapshots) fork(from, to overlay.StackID) error {
	tree, err := s.Layers.OpenStaged(from)
	if err != nil {
		return err
	}
	return tree.Fork(to)
}

// maxDepth bounds the layers that a lookup in a new sandbox may have to try.
const maxDepth = 32

// worn reports whether the snapshot has too many layers, or more dead records than live ones.
func (s *Snapshots) worn() bool {
	spare := int64(1000)
	s.index.walk(nil, func([]string, *entry) { spare++ })
	return s.record.Depth > maxDepth || s.record.Forgotten > spare
}

// flatten makes the stack id the snapshot in one layer.
func (s *Snapshots) flatten(id overlay.StackID, r *record) error {
	from, err := s.Layers.OpenStaged(r.Stack)
	if err == nil {
		err = s.Layers.Create(id)
	}
	if err != nil {
		return err
	}
	into, err := s.Layers.Import(id)
	if err == nil {
		err = into.Flatten(from)
	}
	if err != nil {
		return err
	}
	*r = record{Stack: id, Depth: 1}
	return errors.Join(into.Finish(), save(s.indexFile(id), s.index))
}
