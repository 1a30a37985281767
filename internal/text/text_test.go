package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		"größe ✓": "größe ✓", "a\x1b[2J\r\n": `a\x1b[2J\x0d\x0a`, "\xff\u009b": `\xff\u009b`, "\u202eexe": `\u202eexe`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzWriter(f *testing.F) {
	f.Add("größe\x1b]0;title\a\n\xe2\x82", 3)
	f.Fuzz(func(t *testing.T, in string, cut int) {
		in += "\n"
		cut = int(uint(cut) % uint(len(in)))
		var out strings.Builder
		w := Writer{To: &out}
		for _, part := range []string{in[:cut], in[cut:]} {
			if _, err := w.Write([]byte(part)); err != nil {
				t.Fatal(err)
			}
		}
		acts := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if got := out.String(); got != Lines(in) || !utf8.ValidString(got) || strings.ContainsFunc(got, acts) {
			t.Errorf("%q, cut at %d, came out as %q", in, cut, got)
		}
	})
}
