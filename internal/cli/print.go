package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/term"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// show prints a result: as JSON, or as lines for a person.
func show[T any](a *app, result T, lines ...string) error {
	if a.json {
		return printJSON(a.stdout, result)
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.stdout, text.Line(line)); err != nil {
			return err
		}
	}
	return nil
}

// showPath prints a result whose plain form is a path, for a script to use as it is.
func showPath[T any](a *app, result T, path string) error {
	if a.json || isTerminal(a.stdout) {
		return show(a, result, path)
	}
	_, err := fmt.Fprintln(a.stdout, path)
	return err
}

// orEmpty makes a nil list "[]" in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// notices returns where all goes that is neither a result nor the final error.
func (a *app) notices() io.Writer {
	if a.json {
		return jsonNotices{a.stderr}
	}
	return &text.Writer{To: a.stderr}
}

type jsonNotices struct{ io.Writer }

func (w jsonNotices) Write(p []byte) (int, error) {
	return len(p), printJSON(w.Writer, map[string]string{"notice": string(p)})
}

func (a *app) noticef(format string, args ...any) {
	_, _ = fmt.Fprintf(a.notices(), "wtfs: "+format+"\n", args...) // there is nowhere else to say it
}

type jsonError struct {
	Error string `json:"error"`
	Kind  string `json:"kind"`
	Code  int    `json:"code"`
}

func (a *app) printError(err error) {
	if code := api.CodeOf(err); a.json {
		_ = printJSON(a.stderr, jsonError{err.Error(), code.String(), int(code)})
	} else {
		a.noticef("%v", err)
	}
}

// adviseOnWork tells how to deal with a temporary sandbox that stays for its work.
func (a *app) adviseOnWork(o api.Outcome) {
	if len(o.Work) > 0 {
		a.noticef("sandbox %q stays, since it has %s\n  to land it:  wtfs merge %s\n  to drop it:  wtfs rm --force %[3]s",
			o.Name, strings.Join(o.Work, ", "), shellescape.Quote(o.Name))
	}
}

func describeOutcome(o api.Outcome) string {
	line := string(o.Action) + " " + o.Name
	if o.Reason != "" {
		line += ": " + o.Reason
	}
	return line
}

// table lines up rows in columns.
func table(rows [][]string) []string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Line(row[i])
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // into memory
	return strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
}
