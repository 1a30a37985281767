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

// A Connector returns a client for the repository that a directory is in.
type Connector func(dir string) (*api.Client, error)

// Create makes the sandbox that e asks for, or reopens it. If e's directory
// leads to no repository, the fallbacks are tried in turn.
func Create(ctx context.Context, connect Connector, e Event, fallbacks ...string) (api.Sandbox, error) {
	var first error
	for _, dir := range append(leads(e.Cwd), fallbacks...) {
		c, err := connect(dir)
		if err == nil {
			return api.New.Call(ctx, c, api.NewRequest{Name: sandboxName(e.Name), Temporary: true, ForAgent: true})
		}
		first = cmp.Or(first, err)
	}
	return api.Sandbox{}, first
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
func Remove(ctx context.Context, connect Connector, e Event, fallbacks ...string) (api.Outcome, error) {
	path := filepath.Clean(e.Path)
	if parent, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(parent, filepath.Base(path))
	}
	for _, dir := range append(append(leads(path), leads(e.Cwd)...), fallbacks...) {
		if c, err := connect(dir); err == nil && !c.Unused() {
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

// leads returns directories that may be in the repository that dir is or was
// in, the likeliest first. A sandbox's directory goes when it is parked.
func leads(dir string) (dirs []string) {
	if !filepath.IsAbs(dir) {
		return nil
	}
	dirs, dir = []string{dir}, filepath.Clean(dir)
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		return dirs
	}
	for above := dir; above != "/"; above = filepath.Dir(above) {
		if checkout, isRoot := strings.CutSuffix(above, ".wtfs"); isRoot {
			return append(dirs, checkout)
		}
	}
	return append(dirs, nearestExisting(dir))
}

func nearestExisting(dir string) string {
	if _, err := os.Stat(dir); err == nil || dir == "/" {
		return dir
	}
	return nearestExisting(filepath.Dir(dir))
}
