package daemon

import (
	"errors"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/sandbox"
	"github.com/wtfs-dev/wtfs/internal/storage"
	"github.com/wtfs-dev/wtfs/journal"
)

// CheckJournal looks at the state directory dir of a daemon that cannot start.
// The result has no fault if the journal is not the trouble.
func CheckJournal(dir string, repair bool) (result api.Checked, err error) {
	lock, err := takeLock(dir)
	if lock == nil || err != nil {
		return result, err
	}
	defer lock.Close()
	damage := storage.Diagnose(dir)
	if !errors.Is(damage, journal.ErrDamaged) {
		return result, damage
	}
	if repair {
		result.Kept, err = sandbox.Salvage(dir)
	}
	result.Faults = []api.Fault{{What: damage.Error(), Repaired: repair && err == nil}}
	return result, err
}
