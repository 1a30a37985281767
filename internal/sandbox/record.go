package sandbox

import (
	"slices"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/journal"
	"github.com/wtfs-dev/wtfs/overlay"
)

// recordTable has each sandbox's record under its id.
const recordTable journal.Table[record] = "sandbox"

// A phase is where a sandbox is in its life. The values are stored.
type phase string

const (
	creating  phase = "creating" // undone after a kill
	scratch   phase = "scratch"  // a merge's nameless fork; undone after a kill
	mounted   phase = "mounted"
	parked    phase = "parked"
	removing  phase = "removing"  // finished after a kill
	removed   phase = "removed"   // it can be undeleted
	returning phase = "returning" // being undeleted; removed again after a kill
	purging   phase = "purging"   // finished after a kill
)

// A record is all that the journal knows of a sandbox but its files. Its id
// names its stack of layers, its admin dir and its refs.
type record struct {
	ID    uint64
	Phase phase

	Name   string
	Path   string
	Branch gitwt.Ref
	Trunk  gitwt.Ref // what the main checkout was on
	Port   int
	Base   base

	Temporary bool
	Ended     bool    // its agent has: a run is over, or a hook has retired it
	Agent     proc.ID // that asked for it through a hook
	Parent    uint64  // the sandbox that its agent was confined to

	Created, Active time.Time

	Views []view
	Hold  *hold

	// Status is that of its files when they were last unmounted.
	Status *gitwt.Status

	// Fresh is the stamp of its git dir when it was made.
	Fresh gitwt.Stamp

	// Merged is the tip that was last merged, and Landed what the trunk made of it.
	Merged, Landed gitwt.OID

	Checkpoints []checkpoint
	Restoring   *restoring
	Removal     *removal
}

// A base is what overlay.Base is made from.
type base struct {
	Commit   gitwt.OID
	Manifest manifest.Key
	Time     time.Time
	UID, GID uint32
	Umask    uint32

	// Mtimes says that the sandbox's directory has overlay.Base.Mtimes.
	Mtimes bool
	// Shared is an id above those of the layers that came from .worktreeinclude.
	Shared uint64
}

// A view is recorded before it is mounted, so the kernel's mount table has none
// that the journal lacks.
type view struct {
	fs.Config
	GitDir string
}

// A hold is the right of one view other than the public one to take writes.
type hold struct {
	Kind       fs.Kind   // of the view that writes
	Holders    []proc.ID // none for a container, or for the daemon itself
	Unconfined bool
}

// A checkpoint is a frozen stack. What git had is in the directory that name gives.
type checkpoint struct {
	Label string
	Stack overlay.StackID
	Head  gitwt.Head
	Time  time.Time
}

// restoring has taken effect on the files once the stack Present exists.
type restoring struct{ Target, Present checkpoint }

// A removal is what it takes to undelete a sandbox.
type removal struct {
	Time    time.Time
	Head    gitwt.Head
	Tip     gitwt.OID // of its branch
	HadWork bool
}

func (r *record) live() bool { return r.Phase == mounted || r.Phase == parked }

// named reports whether the sandbox has its name to itself.
func (r *record) named() bool {
	return !slices.Contains([]phase{scratch, removed, purging}, r.Phase)
}

// expendable reports whether the sandbox is removed, and had nothing that exists
// nowhere else. A checkpoint may have work that the sandbox's files no longer had.
func (r *record) expendable() bool {
	return r.Phase == removed && !r.Removal.HadWork && len(r.Checkpoints) == 0
}

// holdsDead reports whether one of the sandbox's holders has died.
func (r *record) holdsDead() bool {
	return r.Hold != nil && slices.ContainsFunc(r.Hold.Holders, func(id proc.ID) bool { return !id.Alive() })
}

func (r *record) view(kind fs.Kind) (view, bool) {
	for _, v := range r.Views {
		if v.Kind == kind {
			return v, true
		}
	}
	return view{}, false
}

// without returns a copy of list, less the items that match.
func without[T any](list []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), match)
}
