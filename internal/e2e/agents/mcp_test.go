package agents_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

type args = map[string]any

type session struct {
	*sdk.ClientSession
	t *testing.T
}

func connect(t *testing.T, r *rig.Repo, command ...string) session {
	t.Helper()
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	s, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: r.Command(r.Dir, command...)}, nil)
	rig.Must(t, err)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("the server's end: %v", err)
		}
	})
	return session{s, t}
}

func (s session) try(tool string, a args) (result *sdk.CallToolResult, said string) {
	s.t.Helper()
	result, err := s.CallTool(s.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: a})
	rig.Must(s.t, err)
	for _, c := range result.Content {
		said += c.(*sdk.TextContent).Text + "\n"
	}
	return result, said
}

func call[T any](s session, tool string, a args) (value T) {
	s.t.Helper()
	result, said := s.try(tool, a)
	if result.IsError {
		s.t.Fatalf("%s %v: %s", tool, a, said)
	}
	encoded, err := json.Marshal(result.StructuredContent)
	rig.Must(s.t, err)
	rig.Must(s.t, json.Unmarshal(encoded, &value))
	return value
}

func (s session) fails(want, tool string, a args) {
	s.t.Helper()
	if result, said := s.try(tool, a); !result.IsError || !strings.Contains(said, want) {
		s.t.Errorf("%s %v: got %q, want an error with %q", tool, a, said, want)
	}
}

type diff struct {
	Diff      string
	Truncated bool
}

func TestMCPTakesASandboxThroughItsLife(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	s, a := connect(t, r, "wtfs", "mcp"), args{"name": "a"}
	_, said := s.try("list", nil)
	rig.Equal(t, "an empty list", said, `{"sandboxes":[]}`+"\n")
	rig.Equal(t, "state directory after list", rig.Exists(r.Dir+"/.git/wtfs"), false)
	s.fails("usage:", "new", args{"name": "a b"})
	s.fails("name", "new", args{})
	s.fails("usage:", "new", args{"name": "a", "dirty": true, "from": "HEAD"})
	s.fails("usage:", "merge", args{"name": "a", "message": "m"})

	path := call[api.Sandbox](s, "new", a).Path
	rig.Write(t, path+"/notes", "first\n")
	rig.Contains(t, "diff", call[diff](s, "diff", a).Diff, "+first")
	rig.Contains(t, "log", fmt.Sprint(call[map[string][]api.Event](s, "log", a)["events"]), "notes")
	rig.Equal(t, "changes", call[map[string][]api.Sandbox](s, "list", nil)["sandboxes"][0].Changes, 1)
	rig.Equal(t, "view", rig.Read(t, call[api.Viewed](s, "view", a).Path+"/notes"), "first\n")

	label := call[api.Checkpointed](s, "checkpoint", a).Label
	rig.Equal(t, "checkpoints", call[map[string][]api.Checkpointed](s, "checkpoints", a)["checkpoints"][0].Label, label)
	rig.Write(t, path+"/notes", strings.Repeat("second\n", 100_000))
	if d := call[diff](s, "diff", a); !d.Truncated || len(d.Diff) != 64<<10 {
		t.Errorf("a long diff: got %d bytes, truncated: %v", len(d.Diff), d.Truncated)
	}
	call[api.Restored](s, "restore", args{"name": "a", "label": label})
	rig.Equal(t, "fork", rig.Read(t, call[api.Sandbox](s, "fork", args{"name": "a", "new_name": "b"}).Path+"/notes"), "first\n")

	s.fails("refused:", "rm", a)
	call[api.Outcome](s, "rm", args{"name": "a", "force": true})
	call[api.Sandbox](s, "undelete", a)
	rig.Equal(t, "unmount", call[api.Outcome](s, "unmount", a).Action, api.WasParked)
	call[api.Sandbox](s, "mount", a)
	rig.Equal(t, "prune", len(call[map[string][]api.Outcome](s, "prune", args{"dry_run": true})["outcomes"]), 2)

	r.Commit(path, nil)
	r.Git(r.Dir, "config", "wtfs.gate", "seq 100000; echo the reason; false")
	if _, said := s.try("merge", a); !strings.Contains(said, "100000\nthe reason") || len(said) > 17<<10 {
		t.Errorf("a failed gate: got %d bytes that start %.300q, want the end of its output", len(said), said)
	}
	r.Git(r.Dir, "config", "wtfs.gate", "test -e notes")
	rig.Equal(t, "commits landed", call[api.Merged](s, "merge", a).Commits, 1)
	rig.Equal(t, "the main checkout", rig.Read(t, r.Dir+"/notes"), "first\n")
}

func TestMCPUnderRunChangesOnlyItsOwnSandbox(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Git(r.Dir, "config", "wtfs.gate", "true")
	for _, name := range []string{"mine", "theirs"} {
		r.Commit(r.Sandbox(name), map[string]string{name: name})
	}
	s := connect(t, r, "wtfs", "run", "mine", "--", "wtfs", "mcp")
	mine, theirs := args{"name": "mine"}, args{"name": "theirs"}
	rig.Equal(t, "sandboxes", len(call[map[string][]api.Sandbox](s, "list", nil)["sandboxes"]), 2)
	rig.Contains(t, "diff", call[diff](s, "diff", theirs).Diff, "+theirs")
	for _, tool := range []string{"merge", "checkpoint", "unmount", "view"} {
		s.fails("refused:", tool, theirs)
	}
	s.fails("refused:", "new", args{"name": "another"})
	s.fails("refused:", "rm", args{"name": "theirs", "force": true})
	s.fails("refused:", "merge", args{"name": "mine", "no_gate": true})
	rig.Equal(t, "commits on main", r.Git(r.Dir, "rev-list", "--count", "main"), "1")
	call[api.Checkpointed](s, "checkpoint", mine)
	rig.Equal(t, "commits landed", call[api.Merged](s, "merge", mine).Commits, 1)
	rig.Equal(t, "the other", r.States()["theirs"], api.Mounted)
}
