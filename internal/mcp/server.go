// Package mcp offers the daemon's API to an agent, as the tools of a Model
// Context Protocol server. It decides nothing: the daemon allows and refuses a
// tool as it would the command.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

const instructions = `A sandbox is a git worktree of this repository, on a branch of its own, that is made at once.
Call new, work and commit in the directory that it returns, and then call merge. Each tool is the wtfs
command of the same name, so where a message suggests a command or a flag, use that tool or argument.`

// Serve answers on standard input and output until the input ends.
func Serve(ctx context.Context, client *api.Client, version string) error {
	s := server{sdk.NewServer(&sdk.Implementation{Name: "wtfs", Version: version}, &sdk.ServerOptions{Instructions: instructions}), client}
	s.addLifeCycle()
	s.addLooking()
	s.addCopying()
	return s.Run(ctx, &sdk.StdioTransport{})
}

type server struct {
	*sdk.Server
	client *api.Client
}

// An effect is the most that a tool does.
type effect int

const (
	reads effect = iota
	adds
	destroys
)

// maxNotices keeps the end of a setup's or a gate's output, which says why it failed.
const maxNotices = 16 << 10

// add offers a tool. Its result is JSON, as with --json, followed by what the
// command would have printed on standard error.
func add[In, Out any](s server, name string, e effect, description string, do func(context.Context, *api.Client, In) (Out, error)) {
	tool := &sdk.Tool{
		Name: name, Description: description,
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: e == reads, DestructiveHint: new(e == destroys), OpenWorldHint: new(false)},
	}
	sdk.AddTool(s.Server, tool, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		c, notices := *s.client, new(tail)
		c.Output, c.Notices = notices, notices
		result := new(sdk.CallToolResult)
		if out, err := do(ctx, &c, in); err != nil {
			result.IsError, result.Content = true, content(fmt.Sprintf("%s: %v", api.CodeOf(err), err))
		} else if encoded, err := json.Marshal(out); err != nil {
			return nil, nil, err
		} else {
			result.StructuredContent, result.Content = json.RawMessage(encoded), content(string(encoded))
		}
		if said := notices.String(); said != "" {
			result.Content = append(result.Content, content(said)...)
		}
		return result, nil, nil
	})
}

func content(s string) []sdk.Content { return []sdk.Content{&sdk.TextContent{Text: text.Lines(s)}} }

// forward offers a tool that is one call.
func forward[In, Request, Result any](s server, m api.Method[Request, Result], e effect, description string, request func(In) Request) {
	add(s, m.Name, e, description, func(ctx context.Context, c *api.Client, in In) (Result, error) { return m.Call(ctx, c, request(in)) })
}

// A tail keeps the last maxNotices bytes written to it.
type tail struct {
	kept []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	if t.kept = append(t.kept, p...); len(t.kept) > maxNotices {
		t.kept, t.cut = t.kept[len(t.kept)-maxNotices:], true
	}
	return len(p), nil
}

func (t *tail) String() string {
	if t.cut {
		return "[earlier output is left out]\n" + strings.ToValidUTF8(string(t.kept), "")
	}
	return string(t.kept)
}
