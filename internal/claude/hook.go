package claude

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/sandbox"
)

// An Event is what Claude Code gives a hook, less what wtfs has no use for.
type Event struct {
	Kind string `json:"hook_event_name"`
	Cwd  string `json:"cwd"`
	Name string `json:"name"`          // of a worktree to create
	Path string `json:"worktree_path"` // of one to remove
}

// maxEvent is far more than any event has.
const maxEvent = 1 << 20

// ReadEvent reads and checks a hook's input.
func ReadEvent(r io.Reader) (e Event, err error) {
	text, err := io.ReadAll(io.LimitReader(r, maxEvent))
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(text, byteOrderMark), &e)
	}
	switch {
	case err != nil:
	case e.Kind != createEvent && e.Kind != removeEvent:
		err = fmt.Errorf("hook_event_name is %q", e.Kind)
	case e.Creates() && e.Name == "":
		err = errors.New("name is missing")
	case !e.Creates() && !filepath.IsAbs(e.Path):
		err = errors.New("worktree_path is not an absolute path")
	}
	if err != nil {
		return e, api.Usage.Errorf("standard input is not a %s or %s event (%v); Claude Code runs this command, after 'wtfs init claude'", createEvent, removeEvent, err)
	}
	return e, nil
}

// Creates reports whether e asks for a worktree, and not for the removal of one.
func (e Event) Creates() bool { return e.Kind == createEvent }

// A Hook answers events. Any directory that it is told of may have gone.
type Hook struct {
	// Connect returns a client for the repository that a directory is in.
	Connect func(dir string) (*api.Client, error)
	Project string // where Claude Code was started, if that is known
	Dir     string // where the hook was
}

// Create makes the sandbox that e asks for, or reopens it.
func (h Hook) Create(ctx context.Context, e Event) (api.Sandbox, error) {
	var first error
	for _, dir := range h.leads(e.Cwd) {
		c, err := h.Connect(dir)
		if err == nil {
			return api.New.Call(ctx, c, api.NewRequest{Name: sandboxName(e.Name), Temporary: true, ForAgent: true})
		}
		first = cmp.Or(first, err)
	}
	return api.Sandbox{}, cmp.Or(first, api.Usage.Errorf("the event has no cwd; pass -C DIR"))
}

// sandboxName returns name if a sandbox can have it. Otherwise it returns what
// it can of it and a hash, so that each name goes on meaning one sandbox.
func sandboxName(name string) string {
	if sandbox.CheckName(name) == nil {
		return name
	}
	words := regexp.MustCompile(`[A-Za-z0-9_]+`).FindAllString(name, -1)
	readable := cmp.Or(strings.Join(words, "-"), "agent")
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.60s-%x", readable, hash[:4])
}

// Remove retires the sandbox at e's path. It fails if anything is left there,
// since Claude Code takes success to mean that the directory has gone.
func (h Hook) Remove(ctx context.Context, e Event) (api.Outcome, error) {
	path := filepath.Clean(e.Path)
	if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(parent, filepath.Base(path))
	}
	for _, dir := range h.leads(path, e.Cwd) {
		if c, err := h.Connect(dir); err == nil && !c.Unused() {
			if outcome, err := api.Retire.Call(ctx, c, api.RetireRequest{Path: path}); err != nil || outcome.Name != "" {
				return outcome, err
			}
		}
	}
	if _, err := os.Lstat(path); err == nil {
		return api.Outcome{}, api.Refused.Errorf("%s is not a sandbox, so it is left as it is; if it is a worktree, remove it with 'git worktree remove'", path)
	}
	return api.Outcome{Action: api.WasRemoved, Reason: "no sandbox is there"}, nil
}

// leads returns directories that may be in the repository that paths are or
// were in, the likeliest first. What is left above a path comes late, since it
// may be in another repository, such as one of dotfiles.
func (h Hook) leads(paths ...string) []string {
	var likely, above []string
	for _, path := range paths {
		if filepath.IsAbs(path) {
			likely, above = append(likely, path, checkoutBeside(path)), append(above, nearestExisting(path))
		}
	}
	return slices.DeleteFunc(slices.Concat(likely, []string{h.Project}, above, []string{h.Dir}), func(dir string) bool { return dir == "" })
}

// checkoutBeside returns the checkout whose default root has path in it, or "".
// A sandbox's own directory goes when it is parked.
func checkoutBeside(path string) string {
	if i := strings.LastIndex(path, ".wtfs/"); i >= 0 {
		return path[:i]
	}
	return ""
}

func nearestExisting(dir string) string {
	if _, err := os.Stat(dir); err == nil || dir == "/" {
		return dir
	}
	return nearestExisting(filepath.Dir(dir))
}
