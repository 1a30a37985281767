package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

// A style is the parameters of an SGR sequence. The colours are the terminal's own.
type style string

const (
	normal  style = "0"
	bold    style = "1"
	faint   style = "2"
	reverse style = "7"
	red     style = "31"
	green   style = "32"
	yellow  style = "33"
	cyan    style = "36"
)

// cell returns any text as exactly width columns, with nothing in it that a
// terminal would act on but the style.
func cell(st style, s string, width int) string {
	if width <= 0 {
		return ""
	}
	s = s[:min(len(s), 16*width)] // a minified file is one line
	s = ansi.Truncate(text.Line(strings.ReplaceAll(s, "\t", "    ")), width, "…")
	return "\x1b[" + string(st) + "m" + s + strings.Repeat(" ", max(0, width-ansi.StringWidth(s))) + "\x1b[m"
}

// twoPanes is the width from which the diff and the activity are side by side.
const twoPanes = 120

// fixedLines are the title, the table's heading, the remark, the panes' heading and the keys.
const fixedLines = 5

func (m *model) tableHeight() int { return max(1, min(len(m.sandboxes()), (m.height-fixedLines)/2)) }

func (m *model) paneHeight() int { return max(0, m.height-fixedLines-m.tableHeight()) }

func (m *model) View() tea.View {
	keys := "↑↓ select   pgup pgdn scroll   q quit"
	if m.width < twoPanes {
		keys = "↑↓ select   pgup pgdn scroll   tab diff or activity   q quit"
	}
	lines := slices.Concat([]string{m.title()}, m.table(), []string{m.remark()}, m.panes(), []string{cell(faint, keys, m.width)})
	view := tea.NewView(strings.Join(lines[:min(len(lines), m.height)], "\n"))
	view.AltScreen = true
	return view
}

func (m *model) title() string {
	held, disk := 0, int64(0)
	for _, s := range m.sandboxes() {
		if disk += s.Disk; s.State == api.IsHeld {
			held++
		}
	}
	caller := m.client.Caller
	return cell(bold, fmt.Sprintf("wtfs  %s, %d held, %s  %s", text.Count(len(m.sandboxes()), "sandbox"), held, size(disk), cmp.Or(caller.Top, caller.CommonDir)), m.width)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// figures lays out the columns that follow the name.
const figures = " %-7s %7s %5s %6s %8s %6s  %s"

// table returns the heading and tableHeight rows, among them the selected one.
func (m *model) table() []string {
	all, nameWidth := m.sandboxes(), len("NAME")
	for _, s := range all {
		nameWidth = max(nameWidth, min(ansi.StringWidth(s.Name), m.width/4))
	}
	row := func(st style, name, rest string) string {
		return cell(st, name, nameWidth) + cell(st, rest, m.width-nameWidth)
	}
	lines := []string{row(faint, "NAME", fmt.Sprintf(figures, "STATE", "CHANGES", "AHEAD", "BEHIND", "DISK", "IDLE", "OVERLAPS"))}
	if len(all) == 0 {
		return append(lines, "")
	}
	first := max(0, min(m.index()-m.tableHeight()/2, len(all)-m.tableHeight()))
	for _, s := range all[first : first+m.tableHeight()] {
		lines = append(lines, row(m.styleOf(s), s.Name, describe(s)))
	}
	return lines
}

func (m *model) styleOf(s api.Sandbox) style {
	switch {
	case s.Name == m.selected:
		return reverse
	case len(s.Overlaps) > 0:
		return yellow
	case s.State == api.Parked:
		return faint
	}
	return normal
}

func describe(s api.Sandbox) string {
	if s.Error != "" {
		return fmt.Sprintf(figures, s.State, "?", "?", "?", "?", idle(s.Active), "")
	}
	var others []string
	for _, o := range s.Overlaps {
		others = append(others, o.Sandbox)
	}
	return fmt.Sprintf(figures, s.State, strconv.Itoa(s.Changes), strconv.Itoa(s.Ahead), strconv.Itoa(s.Behind), size(s.Disk), idle(s.Active), strings.Join(others, ", "))
}

func idle(since time.Time) string {
	switch d := max(0, time.Since(since)); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

// remark is the one thing most worth saying about the selected sandbox.
func (m *model) remark() string {
	switch {
	case m.fleet == nil:
		return cell(faint, "asking the daemon...", m.width)
	case m.fleet.err != nil:
		return cell(red, m.fleet.err.Error(), m.width)
	case m.selected == "":
		return cell(normal, "there is no sandbox; make one with 'wtfs new NAME'", m.width)
	case m.detail.err != nil:
		return cell(red, m.detail.err.Error(), m.width)
	}
	s := m.sandboxes()[m.index()]
	if s.Error != "" {
		return cell(red, s.Error, m.width)
	}
	var overlaps []string
	for _, o := range s.Overlaps {
		overlaps = append(overlaps, o.Sandbox+" has changed "+strings.Join(o.Paths, ", ")+" too")
	}
	return cell(yellow, strings.Join(overlaps, "; "), m.width)
}

// panes returns a heading and paneHeight lines.
func (m *model) panes() []string {
	switch {
	case m.width >= twoPanes:
		left := m.width * 3 / 5
		lines, right := m.diffPane(left), m.activityPane(m.width-left-3)
		for i := range lines {
			lines[i] += cell(faint, " │ ", 3) + right[i]
		}
		return lines
	case m.activityFirst:
		return m.activityPane(m.width)
	}
	return m.diffPane(m.width)
}

func (m *model) pane(heading string, width int, lines []string) []string {
	if len(lines) == 0 && m.detail.name != "" {
		lines = []string{cell(faint, "none", width)}
	}
	lines = append([]string{cell(bold, heading, width)}, lines...)
	for len(lines) <= m.paneHeight() {
		lines = append(lines, cell(normal, "", width))
	}
	return lines[:1+m.paneHeight()]
}

func (m *model) diffPane(width int) []string {
	var lines []string
	diff := m.detail.diff
	for _, line := range diff[min(m.scroll, len(diff)):min(m.scroll+m.paneHeight(), len(diff))] {
		lines = append(lines, cell(diffStyle(line), strings.TrimRight(line, "\r\n"), width))
	}
	heading := "Diff"
	if i := m.index(); i >= 0 {
		s := m.sandboxes()[i]
		if heading += " of " + s.Branch; s.HolderPID != 0 {
			heading += fmt.Sprintf(", held by process %d", s.HolderPID)
		} else if s.Holder != "" {
			heading += ", held by a " + s.Holder
		}
	}
	if len(diff) > len(lines) {
		heading += fmt.Sprintf("  (lines %d-%d of %d)", m.scroll+1, m.scroll+len(lines), len(diff))
	}
	return m.pane(heading, width, lines)
}

func diffStyle(line string) style {
	switch {
	case strings.HasPrefix(line, "+++ "), strings.HasPrefix(line, "--- "):
		return faint
	case line[0] == '+':
		return green
	case line[0] == '-':
		return red
	case line[0] == '@':
		return cyan
	case line[0] == ' ':
		return normal
	}
	return faint
}

// activityPane has the latest event at the top.
func (m *model) activityPane(width int) []string {
	var lines []string
	events := m.detail.events
	for _, e := range slices.Backward(events[max(0, len(events)-m.paneHeight()):]) {
		st, line := normal, fmt.Sprintf("%s %-8s %s", e.Time.Local().Format(time.TimeOnly), e.Kind, e.Path)
		if e.Operation != "" {
			st, line = red, line+fmt.Sprintf(" (%s: %s)", e.Command, e.Reason)
		}
		lines = append(lines, cell(st, line, width))
	}
	return m.pane("Activity", width, lines)
}
