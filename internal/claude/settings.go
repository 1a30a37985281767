// Package claude makes Claude Code's worktrees sandboxes: it adds the hooks to a
// project's settings, and answers them.
package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// The events that wtfs answers.
const (
	createEvent = "WorktreeCreate"
	removeEvent = "WorktreeRemove"
)

// hookArguments follow the program in a hook's command.
const hookArguments = " hook claude"

// A matcherGroup is an item in the settings' list for an event.
type matcherGroup struct {
	Hooks []handler `json:"hooks"`
}

type handler struct {
	Type    string `json:"type"`
	Command string `json:"command"`
}

func (h handler) ours() bool {
	return strings.Contains(h.Command, "wtfs") && strings.Contains(h.Command, hookArguments)
}

var byteOrderMark = []byte("\ufeff")

// addHooks returns settings with command as a hook for each event that has none
// of wtfs's, and the events that have somebody else's too. It keeps the keys'
// order, every value's spelling, the indentation and the line ends. If nothing
// is missing it returns settings as they are.
func addHooks(settings []byte, command string) (edited []byte, shared []string, err error) {
	text := bytes.TrimPrefix(settings, byteOrderMark)
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	changed := false
	for _, event := range [...]string{createEvent, removeEvent} {
		have, err := handlers(text, event)
		if err != nil {
			return nil, nil, err
		}
		if slices.ContainsFunc(have, func(h handler) bool { return !h.ours() }) {
			shared = append(shared, event)
		}
		if !slices.ContainsFunc(have, handler.ours) {
			if text, err = appendHook(text, event, command); err != nil {
				return nil, nil, err
			}
			changed = true
		}
	}
	if !changed {
		return settings, shared, nil
	}
	edited, err = layOutLike(settings, text)
	return edited, shared, err
}

// handlers returns the hooks that Claude Code would run for an event. It reads
// into maps since a struct would match keys in any case.
func handlers(text []byte, event string) (all []handler, err error) {
	var top, events map[string]json.RawMessage
	var groups []matcherGroup
	err = json.Unmarshal(text, &top)
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		return nil, fmt.Errorf("line %d is not JSON in UTF-8: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	switch {
	case err != nil || top == nil:
		return nil, errors.New("it is not a JSON object")
	case top["hooks"] != nil && json.Unmarshal(top["hooks"], &events) != nil:
		return nil, errors.New(`"hooks" is not an object`)
	case events[event] != nil && json.Unmarshal(events[event], &groups) != nil:
		return nil, fmt.Errorf("%q is not a list of hooks", event)
	}
	for _, group := range groups {
		all = append(all, group.Hooks...)
	}
	return all, nil
}

func appendHook(text []byte, event, command string) ([]byte, error) {
	path, group := "hooks."+event, matcherGroup{[]handler{{"command", command}}}
	var err error
	if gjson.GetBytes(text, path).IsArray() {
		text, err = sjson.SetBytes(text, path+".-1", group)
	} else {
		text, err = sjson.SetBytes(text, path, []matcherGroup{group})
	}
	if err != nil {
		return nil, err
	}
	// Of two keys with one name, sjson edits the first and a reader takes the last.
	if have, _ := handlers(text, event); !slices.Contains(have, group.Hooks[0]) {
		return nil, fmt.Errorf(`"hooks" or %q is in it twice`, event)
	}
	return text, nil
}

// layOutLike indents text, and ends its lines, as model does.
func layOutLike(model, text []byte) ([]byte, error) {
	indent := ""
	if found := regexp.MustCompile(`\n([ \t]+)"`).FindSubmatch(model); found != nil {
		indent = string(found[1])
	}
	var out bytes.Buffer
	err := json.Indent(&out, append(bytes.TrimSpace(text), '\n'), "", cmp.Or(indent, "  "))
	if bytes.Contains(model, []byte("\r\n")) {
		return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte("\r\n")), err
	}
	return out.Bytes(), err
}
