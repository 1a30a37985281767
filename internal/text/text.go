// Package text makes other people's text fit to show to a person.
package text

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s with everything that a terminal would act on written out as
// an escape: control characters, direction overrides and invalid UTF-8.
func Line(s string) string { return escape(s, "") }

// Lines is Line that keeps newlines and tabs.
func Lines(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1, r < utf8.RuneSelf && unicode.IsControl(r) && !strings.ContainsRune(keep, r):
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case r >= utf8.RuneSelf && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// A Writer applies Lines to a stream.
type Writer struct {
	To      io.Writer
	partial string // the start of a character that the next write may complete
}

func (w *Writer) Write(p []byte) (int, error) {
	s := w.partial + string(p)
	end := len(s)
	for i := len(s) - 1; i >= max(0, len(s)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(s[i]) {
			if !utf8.FullRuneInString(s[i:]) {
				end = i
			}
			break
		}
	}
	w.partial = s[end:]
	_, err := io.WriteString(w.To, Lines(s[:end]))
	return len(p), err
}

// Count returns a number with its noun, as "1 file" or "2 files".
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "sh"), strings.HasSuffix(noun, "x"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first few items, and counts the rest.
func List(items []string, few int) string {
	if len(items) <= few {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
}
