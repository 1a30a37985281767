// Package api is the daemon's interface: its methods, their types, and both
// ends of the socket that carries them. The command line, the hooks and the MCP
// server are all clients of it. The JSON names are those of --json, and are
// only ever added to.
package api

import (
	"time"

	"github.com/wtfs-dev/wtfs/internal/confine"
)

// A Method is something that the daemon does.
type Method[Request, Result any] struct {
	Name string
	// Repeatable methods are sent again if the server dies before it answers.
	Repeatable bool
}

// The methods.
var (
	New      = Method[NewRequest, Sandbox]{Name: "new"}
	Get      = Method[Named, Sandbox]{"get", true}
	List     = Method[ListRequest, []Sandbox]{"list", true}
	Mount    = Method[Named, Sandbox]{"mount", true}
	Unmount  = Method[UnmountRequest, Outcome]{Name: "unmount"}
	Remove   = Method[RemoveRequest, Outcome]{Name: "rm"}
	Retire   = Method[RetireRequest, Outcome]{"retire", true}
	Undelete = Method[UndeleteRequest, Sandbox]{Name: "undelete"}
	Prune    = Method[PruneRequest, []Outcome]{"prune", true}
	Merge    = Method[MergeRequest, Merged]{Name: "merge"}
	Check    = Method[CheckRequest, Checked]{Name: "fsck"}
	Eject    = Method[None, []Outcome]{Name: "eject"}

	Hold      = Method[HoldRequest, Held]{"hold", true}
	Confined  = Method[ConfinedRequest, None]{"confined", true}
	Release   = Method[Named, Outcome]{"release", true}
	View      = Method[ViewRequest, Viewed]{"view", true}
	Container = Method[ContainerRequest, Contained]{Name: "container"}

	Fork        = Method[ForkRequest, Sandbox]{Name: "fork"}
	Checkpoint  = Method[CheckpointRequest, Checkpointed]{Name: "checkpoint"}
	Checkpoints = Method[Named, []Checkpointed]{"checkpoints", true}
	Restore     = Method[CheckpointRequest, Restored]{Name: "restore"}
	Diff        = Method[DiffRequest, None]{Name: "diff"}
	Log         = Method[LogRequest, Logged]{"log", true}

	Status  = Method[None, Daemon]{"status", true}
	Stop    = Method[StopRequest, Daemon]{Name: "stop"}
	Restart = Method[RestartRequest, Daemon]{Name: "restart"}
)

// None is the request or result of a method that has none.
type None struct{}

// Named is a request about one sandbox.
type Named struct{ Name string }

// A State is where a sandbox is in its life.
type State string

// The states.
const (
	Mounted State = "mounted"
	IsHeld  State = "held"
	Parked  State = "parked"
	Removed State = "removed"
)

// A Sandbox describes one.
type Sandbox struct {
	Name      string    `json:"name"`
	Path      string    `json:"path"`
	Branch    string    `json:"branch"`
	State     State     `json:"state"`
	Temporary bool      `json:"temporary"`
	Base      string    `json:"base"`
	Port      int       `json:"port"`
	Holder    string    `json:"holder,omitempty"`
	HolderPID int       `json:"holder_pid,omitempty"`
	Created   time.Time `json:"created"`
	Active    time.Time `json:"last_activity"`
	Expires   time.Time `json:"expires,omitzero"` // if removed

	*Summary // in a list of live sandboxes
}

// A Summary is how a sandbox stands to the trunk and to the others.
type Summary struct {
	Changes  int       `json:"changes"` // uncommitted
	Ahead    int       `json:"ahead"`
	Behind   int       `json:"behind"`
	Disk     int64     `json:"disk_bytes"`
	Overlaps []Overlap `json:"overlaps,omitempty"`
	Error    string    `json:"error,omitempty"` // why the figures are missing
}

// An Overlap is the files that another sandbox has changed too.
type Overlap struct {
	Sandbox string   `json:"sandbox"`
	Count   int      `json:"count"`
	Paths   []string `json:"paths"` // the first few
}

// An Action is what became of a sandbox.
type Action string

// The actions.
const (
	WasKept    Action = "kept"
	WasParked  Action = "parked"
	WasRemoved Action = "removed"
	WasPurged  Action = "purged"
	WasEjected Action = "ejected"
)

// An Outcome is what became of a sandbox, and why.
type Outcome struct {
	Name   string   `json:"name"`
	Action Action   `json:"action"`
	Reason string   `json:"reason,omitempty"`
	Work   []string `json:"work,omitempty"`
}

// NewRequest asks for a sandbox.
type NewRequest struct {
	Name, From       string
	Temporary, Dirty bool

	// ForAgent is set by a hook. The sandbox is then the calling agent's, is
	// reopened if it exists, and may be asked for from inside another.
	ForAgent bool
}

// ListRequest asks for the live sandboxes, or those that can be undeleted.
type ListRequest struct {
	Removed bool
	Brief   bool // without summaries
}

// UnmountRequest parks a sandbox.
type UnmountRequest struct {
	Name  string
	Force bool
}

// RemoveRequest removes a sandbox.
type RemoveRequest struct {
	Name         string
	Force, Purge bool
}

// RetireRequest removes the sandbox at a path if it has no work, and parks it if it has.
type RetireRequest struct{ Path string }

// UndeleteRequest brings back the latest removed sandbox of a name, as As if that is set.
type UndeleteRequest struct{ Name, As string }

// PruneRequest reclaims temporary sandboxes.
type PruneRequest struct{ DryRun bool }

// MergeRequest lands a sandbox's commits.
type MergeRequest struct {
	Name, Message              string
	Keep, Squash, NoFF, NoGate bool
}

// Merged is the result of a merge.
type Merged struct {
	Outcome
	Trunk   string `json:"trunk"`
	Commit  string `json:"commit"`  // where the trunk is now
	Commits int    `json:"commits"` // how many it gained
}

// HoldRequest holds a sandbox for the calling process, creating it if need be.
type HoldRequest struct {
	Name          string
	InPlace, Join bool
}

// Held says how to run a command in a held sandbox.
type Held struct {
	Plan   confine.Plan
	Nested bool // the caller is confined to it already, and has nothing to release
}

// ConfinedRequest reports the process that a holder has put in new namespaces.
type ConfinedRequest struct {
	Name string
	PID  int
}

// ViewRequest opens or closes a read-only view.
type ViewRequest struct {
	Name  string
	Close bool
}

// Viewed is where a read-only view is.
type Viewed struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty"`
}

// ContainerRequest lends a sandbox to a container, or takes it back.
type ContainerRequest struct {
	Name, At          string
	ReadOnly, Release bool
}

// Contained has the flags for docker or podman run.
type Contained struct {
	Name  string   `json:"name"`
	Flags []string `json:"flags,omitempty"`
}

// ForkRequest copies the sandbox Name as As.
type ForkRequest struct {
	Name, As  string
	Temporary bool
}

// CheckpointRequest names a checkpoint.
type CheckpointRequest struct {
	Name, Label string
	Delete      bool
}

// Checkpointed describes a checkpoint.
type Checkpointed struct {
	Label string    `json:"label"`
	Time  time.Time `json:"time"`
	Head  string    `json:"head"`
}

// Restored is the result of a restore.
type Restored struct {
	Label string `json:"label"`
	Undo  string `json:"undo"` // the checkpoint of what was there
}

// DiffRequest asks for a patch, which is the call's output.
type DiffRequest struct {
	Name           string
	Stat, NameOnly bool
}

// LogRequest asks for the events that follow a cursor, or for all.
type LogRequest struct {
	Name   string
	Cursor Cursor
}

// A Cursor is a place in a sandbox's log.
type Cursor struct {
	Changes  string
	Refusals uint64
}

// Logged is some events, oldest first, and the cursor that follows them.
type Logged struct {
	Events []Event
	Cursor Cursor
}

// An Event is a change to a sandbox, or one that was refused.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"` // created, modified, removed, moved or refused
	Path string    `json:"path"`

	Operation string `json:"operation,omitempty"`
	Reason    string `json:"reason,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Command   string `json:"command,omitempty"`
}

// A CheckRequest asks for a check.
type CheckRequest struct{ Repair bool }

// Checked is the result of a check.
type Checked struct {
	Sandboxes int     `json:"sandboxes"`
	Faults    []Fault `json:"faults"`
	// Kept is the directory that has what a repair took out of use.
	Kept string `json:"kept,omitempty"`
}

// A Fault is something that a check has found wrong.
type Fault struct {
	Sandbox  string `json:"sandbox,omitempty"`
	What     string `json:"what"`
	Repaired bool   `json:"repaired"`
	Harmless bool   `json:"harmless"` // it only takes space
}

// Daemon describes the daemon.
type Daemon struct {
	Running       bool   `json:"running"`
	PID           int    `json:"pid,omitempty"`
	SupervisorPID int    `json:"supervisor_pid,omitempty"`
	Version       string `json:"version,omitempty"`
	Mounts        int    `json:"mounts"`
	Log           string `json:"log,omitempty"`
}

// StopRequest unmounts everything and ends the daemon.
type StopRequest struct{ Force bool }

// RestartRequest hands the mounts to a server started from another executable.
type RestartRequest struct{ Executable string }
