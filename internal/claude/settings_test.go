package claude

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

const (
	command = "wtfs hook claude"
	group   = `{"hooks":[{"type":"command","command":"wtfs hook claude"}]}`
	both    = `"WorktreeCreate":[` + group + `],"WorktreeRemove":[` + group + `]`
	theirs  = `{"hooks":[{"type":"command","command":"other"}]}`
)

func indented(t *testing.T, compact, indent, newline string) string {
	out, err := json.MarshalIndent(json.RawMessage(compact), "", indent)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(strings.ReplaceAll(string(out)+"\n", `\u0026`, "&"), "\n", newline)
}

func TestAddHooksKeepsWhatIsThere(t *testing.T) {
	const values = `"z":1.50,"a":"x && \u00e9","big":12345678901234567890`
	for name, c := range map[string]struct {
		before, after, indent, newline string
		shared                         []string
	}{
		"empty":       {"", `{"hooks":{` + both + `}}`, "  ", "\n", nil},
		"blank":       {"\ufeff\r\n\r\n", `{"hooks":{` + both + `}}`, "  ", "\r\n", nil},
		"null hooks":  {`{"hooks":null}`, `{"hooks":{` + both + `}}`, "  ", "\n", nil},
		"order":       {`{` + values + `}`, `{` + values + `,"hooks":{` + both + `}}`, "  ", "\n", nil},
		"BOM, CRLF":   {"\ufeff{\r\n\t\"a\": 1\r\n}", `{"a":1,"hooks":{` + both + `}}`, "\t", "\r\n", nil},
		"other event": {`{"hooks":{"Stop":[` + theirs + `]},"a":1}`, `{"hooks":{"Stop":[` + theirs + `],` + both + `},"a":1}`, "  ", "\n", nil},
		"half there":  {`{"hooks":{"WorktreeCreate":[` + group + `]}}`, `{"hooks":{` + both + `}}`, "  ", "\n", nil},
		"same event": {
			`{"hooks":{"WorktreeCreate":[` + theirs + `]}}`,
			`{"hooks":{"WorktreeCreate":[` + theirs + `,` + group + `],"WorktreeRemove":[` + group + `]}}`, "  ", "\n", []string{createEvent},
		},
	} {
		got, shared, err := addHooks([]byte(c.before), command)
		if want := indented(t, c.after, c.indent, c.newline); err != nil || string(got) != want || !slices.Equal(shared, c.shared) {
			t.Errorf("%s: got %q, %q, %v; want %q, %q", name, got, shared, err, want, c.shared)
		}
		if again, _, err := addHooks(got, "/opt/wtfs"+hookArguments); err != nil || string(again) != string(got) {
			t.Errorf("%s, again: got %q, %v; want no change", name, again, err)
		}
	}
}

func TestAddHooksRefusesWhatItWouldDamage(t *testing.T) {
	for before, want := range map[string]string{
		"\n\n{\n// comment\n}":            "line 4",
		"{} {}":                           "line 1",
		"\xff\xfe{\x00}\x00":              "UTF-8",
		"[]":                              "not a JSON object",
		"null":                            "not a JSON object",
		`{"hooks":[]}`:                    "not an object",
		`{"hooks":{"WorktreeRemove":{}}}`: "not a list",
		`{"hooks":{},"hooks":{}}`:         "twice",
	} {
		if _, _, err := addHooks([]byte(before), command); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q in it", before, err, want)
		}
	}
}
