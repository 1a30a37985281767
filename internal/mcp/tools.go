package mcp

import (
	"context"

	"github.com/wtfs-dev/wtfs/internal/api"
)

type named struct {
	Name string `json:"name" jsonschema:"the sandbox's name"`
}

func (n named) request() api.Named { return api.Named(n) }

type newArguments struct {
	Name      string `json:"name" jsonschema:"a name that git takes for a branch, such as auth or feat/login"`
	From      string `json:"from,omitempty" jsonschema:"the commit to start from; HEAD if left out"`
	Temporary bool   `json:"temp,omitempty" jsonschema:"reclaim it by itself once it has no work"`
	Dirty     bool   `json:"dirty,omitempty" jsonschema:"bring the checkout's uncommitted changes along; not with from"`
}

type mergeArguments struct {
	Name    string `json:"name" jsonschema:"the sandbox's name"`
	Message string `json:"message,omitempty" jsonschema:"the message of the commit that squash or no_ff makes"`
	Keep    bool   `json:"keep,omitempty" jsonschema:"keep the sandbox afterwards"`
	Squash  bool   `json:"squash,omitempty" jsonschema:"land one commit"`
	NoFF    bool   `json:"no_ff,omitempty" jsonschema:"land the commits under a merge commit"`
	NoGate  bool   `json:"no_gate,omitempty" jsonschema:"land without running the gate; only if the user has asked for that"`
}

type removeArguments struct {
	Name  string `json:"name" jsonschema:"the sandbox's name"`
	Force bool   `json:"force,omitempty" jsonschema:"even if it has work, is held or is in use"`
	Purge bool   `json:"purge,omitempty" jsonschema:"for good, so that undelete cannot bring it back"`
}

type unmountArguments struct {
	Name  string `json:"name" jsonschema:"the sandbox's name"`
	Force bool   `json:"force,omitempty" jsonschema:"even if it is held or in use"`
}

type undeleteArguments struct {
	Name string `json:"name" jsonschema:"the name that it had"`
	As   string `json:"new_name,omitempty" jsonschema:"another name to bring it back under"`
}

type pruneArguments struct {
	DryRun bool `json:"dry_run,omitempty" jsonschema:"change nothing, and give each sandbox's reason"`
}

func (s server) addLifeCycle() {
	add(s, api.New.Name, adds, "Make a sandbox: a git worktree on a new branch, at the path returned.",
		func(ctx context.Context, c *api.Client, in newArguments) (api.Sandbox, error) {
			if in.Dirty && in.From != "" {
				return api.Sandbox{}, api.Usage.Errorf("dirty starts from the checkout's own commit; leave out from")
			}
			return api.New.Call(ctx, c, api.NewRequest{Name: in.Name, From: in.From, Temporary: in.Temporary, Dirty: in.Dirty})
		})
	add(s, api.Merge.Name, destroys, "Rebase a sandbox's commits onto the trunk, run the repository's gate, land them, and remove the sandbox. "+
		"Commit first. A conflict or a failed gate changes nothing.",
		func(ctx context.Context, c *api.Client, in mergeArguments) (api.Merged, error) {
			if in.Squash && in.NoFF || in.Message != "" && !in.Squash && !in.NoFF {
				return api.Merged{}, api.Usage.Errorf("give squash or no_ff, not both, and a message only with one of them")
			}
			return api.Merge.Call(ctx, c, api.MergeRequest{Name: in.Name, Message: in.Message, Keep: in.Keep, Squash: in.Squash, NoFF: in.NoFF, NoGate: in.NoGate})
		})
	forward(s, api.Remove, destroys, "Remove a sandbox and its branch. One that has work is refused without force.",
		func(in removeArguments) api.RemoveRequest { return api.RemoveRequest(in) })
	forward(s, api.Undelete, adds, "Bring back a removed sandbox, with its commits and its uncommitted files.",
		func(in undeleteArguments) api.UndeleteRequest { return api.UndeleteRequest(in) })
	forward(s, api.Mount, adds, "Put a parked sandbox back at its path.", named.request)
	forward(s, api.Unmount, destroys, "Park a sandbox: its directory goes and nothing is lost. A temporary one without work is removed.",
		func(in unmountArguments) api.UnmountRequest { return api.UnmountRequest(in) })
	add(s, api.Prune.Name, destroys, "Reclaim temporary sandboxes that have no work and are finished with.",
		func(ctx context.Context, c *api.Client, in pruneArguments) (map[string][]api.Outcome, error) {
			return listOf(ctx, c, "outcomes", api.Prune, api.PruneRequest(in))
		})
}

// listOf returns a list in an object, as a tool's result must be. It leaves no
// trace in a repository where wtfs has never been used.
func listOf[Request, Item any](ctx context.Context, c *api.Client, key string, m api.Method[Request, []Item], request Request) (result map[string][]Item, err error) {
	var list []Item
	if !c.Unused() {
		list, err = m.Call(ctx, c, request)
	}
	return map[string][]Item{key: append([]Item{}, list...)}, err
}

type listArguments struct {
	Removed bool `json:"removed,omitempty" jsonschema:"list those that can be undeleted"`
}

type diffArguments struct {
	Name string `json:"name" jsonschema:"the sandbox's name"`
	Stat bool   `json:"stat,omitempty" jsonschema:"only how much each file has changed"`
}

type diffResult struct {
	Diff      string `json:"diff"`
	Truncated bool   `json:"truncated"`
}

// These bound what a tool adds to an agent's context.
const (
	maxDiff   = 64 << 10
	maxEvents = 200
)

func (s server) addLooking() {
	add(s, api.List.Name, reads, "List the sandboxes: path, state, changes, commits ahead and behind, and which have changed the same files.",
		func(ctx context.Context, c *api.Client, in listArguments) (map[string][]api.Sandbox, error) {
			return listOf(ctx, c, "sandboxes", api.List, api.ListRequest{Removed: in.Removed})
		})
	add(s, api.Diff.Name, reads, "Show all that a sandbox has changed since it left the trunk, committed or not, up to 64 KiB.",
		func(ctx context.Context, c *api.Client, in diffArguments) (result diffResult, err error) {
			result.Diff, result.Truncated, err = api.DiffHead(ctx, c, api.DiffRequest{Name: in.Name, Stat: in.Stat}, maxDiff)
			return result, err
		})
	add(s, api.Log.Name, reads, "Show a sandbox's last 200 changes and refused writes, oldest first.",
		func(ctx context.Context, c *api.Client, in named) (map[string][]api.Event, error) {
			logged, err := api.Log.Call(ctx, c, api.LogRequest{Name: in.Name})
			return map[string][]api.Event{"events": append([]api.Event{}, logged.Events[max(0, len(logged.Events)-maxEvents):]...)}, err
		})
	forward(s, api.View, adds, "Return the path of a live view of a sandbox that cannot be written through.",
		func(in viewArguments) api.ViewRequest { return api.ViewRequest(in) })
}

type viewArguments struct {
	Name  string `json:"name" jsonschema:"the sandbox's name"`
	Close bool   `json:"close,omitempty" jsonschema:"unmount the view"`
}

type forkArguments struct {
	Name      string `json:"name" jsonschema:"the sandbox to copy"`
	As        string `json:"new_name" jsonschema:"the copy's name"`
	Temporary bool   `json:"temp,omitempty" jsonschema:"reclaim the copy by itself once it has no work"`
}

type checkpointArguments struct {
	Name   string `json:"name" jsonschema:"the sandbox's name"`
	Label  string `json:"label,omitempty" jsonschema:"the next number if left out"`
	Delete bool   `json:"delete,omitempty" jsonschema:"delete the checkpoint with this label"`
}

type restoreArguments struct {
	Name  string `json:"name" jsonschema:"the sandbox's name"`
	Label string `json:"label" jsonschema:"the checkpoint's label"`
}

func (s server) addCopying() {
	forward(s, api.Fork, adds, "Copy a sandbox onto a new branch, with its commits, index, and uncommitted and ignored files.",
		func(in forkArguments) api.ForkRequest { return api.ForkRequest(in) })
	forward(s, api.Checkpoint, destroys, "Record a sandbox's files, index and HEAD, for restore.",
		func(in checkpointArguments) api.CheckpointRequest { return api.CheckpointRequest(in) })
	add(s, api.Checkpoints.Name, reads, "List a sandbox's checkpoints, oldest first.",
		func(ctx context.Context, c *api.Client, in named) (map[string][]api.Checkpointed, error) {
			return listOf(ctx, c, "checkpoints", api.Checkpoints, in.request())
		})
	forward(s, api.Restore, destroys, "Return a sandbox to a checkpoint. The present is checkpointed first, under the label returned as undo.",
		func(in restoreArguments) api.CheckpointRequest {
			return api.CheckpointRequest{Name: in.Name, Label: in.Label}
		})
}
