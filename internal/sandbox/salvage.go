package sandbox

import (
	"errors"

	"github.com/wtfs-dev/wtfs/internal/storage"
	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// Salvage makes a state directory with a damaged journal one that a daemon can
// open, and deletes nothing. No daemon may be running. It returns the directory
// that has what it took out of use.
func Salvage(dir string) (kept string, err error) {
	kept = storage.LostAndFound(dir)
	st, err := storage.Salvage(dir, kept)
	if err != nil {
		return kept, err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	err = recordTable.Each(st.Journal, "", func(key string, r record) error {
		b := journal.Batch{Frees: true}
		if r.Phase == creating && !st.Layers.Has(overlay.StackID(r.ID)) {
			recordTable.Delete(&b, key) // the daemon sets aside what git has of it
		} else {
			recordTable.Put(&b, key, r.salvaged())
		}
		return st.Journal.Commit(&b)
	})
	if err != nil {
		return kept, err
	}
	return kept, st.Journal.Salvaged()
}

// salvaged forgets what would have the daemon undo or redo a step. The sandbox
// may have been worked in for long after its record ends.
func (r record) salvaged() record {
	if r.Phase == creating {
		r.Phase = mounted
	}
	r.Temporary, r.Status, r.Restoring = false, nil, nil
	return r
}
