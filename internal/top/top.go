// Package top is the live dashboard. It polls the daemon's API and draws the
// answers; all that it draws passes through cell, which makes it safe to show.
package top

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/wtfs-dev/wtfs/internal/api"
)

const (
	// interval is from one answer to the next question. A daemon with nothing
	// mounted stays for a second after a call, and must not leave between two.
	interval = 750 * time.Millisecond
	maxDiff  = 256 << 10
)

// Run shows the dashboard until the user quits.
func Run(ctx context.Context, client *api.Client) error {
	quiet := *client
	quiet.Notices = io.Discard // they would be written over the screen
	_, err := tea.NewProgram(&model{ctx: ctx, client: &quiet}, tea.WithContext(ctx)).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

type model struct {
	ctx    context.Context
	client *api.Client

	width, height int
	fleet         *fleet // nil until the first answer
	selected      string // a name, since rows come and go
	detail        detail // of selected, or empty
	fetching      bool   // a detail; a big diff is not asked for twice at once
	scroll        int    // lines of the diff
	activityFirst bool   // where there is room for one pane only
}

// A fleet is the answer about all sandboxes.
type fleet struct {
	sandboxes []api.Sandbox
	err       error
}

// A detail is the answer about one.
type detail struct {
	name   string
	diff   []string
	events []api.Event
	err    error
}

// Init asks the only question that may start the daemon.
func (m *model) Init() tea.Cmd {
	first := m.client
	m.client = first.Passive()
	return func() tea.Msg { return m.fetchFleet(first) }
}

func (m *model) fetchFleet(c *api.Client) (f fleet) {
	if !c.Unused() {
		f.sandboxes, f.err = api.List.Call(m.ctx, c, api.ListRequest{})
	}
	if errors.Is(f.err, api.ErrNotRunning) {
		f.err = fmt.Errorf("%w; any other wtfs command starts it", f.err)
	}
	return f
}

func (m *model) fetchDetail() tea.Cmd {
	if m.fetching || m.selected == "" {
		return nil
	}
	m.fetching = true
	d := detail{name: m.selected}
	// Each look at a parked sandbox mounts it, and it cannot have changed.
	if m.detail.name == d.name && m.detail.err == nil && m.fleet.sandboxes[m.index()].State == api.Parked {
		d = m.detail
		return func() tea.Msg { return d }
	}
	return func() tea.Msg {
		patch, more, diffErr := api.DiffHead(m.ctx, m.client, api.DiffRequest{Name: d.name}, maxDiff)
		if d.diff = slices.Collect(strings.Lines(patch)); more {
			d.diff = append(d.diff, "... 'wtfs diff' shows the rest")
		}
		logged, logErr := api.Log.Call(m.ctx, m.client, api.LogRequest{Name: d.name})
		d.events, d.err = logged.Events, errors.Join(diffErr, logErr)
		return d
	}
}

// index returns the selected sandbox's row, or -1.
func (m *model) index() int {
	return slices.IndexFunc(m.sandboxes(), func(s api.Sandbox) bool { return s.Name == m.selected })
}

func (m *model) sandboxes() []api.Sandbox {
	if m.fleet == nil {
		return nil
	}
	return m.fleet.sandboxes
}

// choose selects a row, or the nearest that there is.
func (m *model) choose(row int) tea.Cmd {
	name := ""
	if all := m.sandboxes(); len(all) > 0 {
		name = all[max(0, min(row, len(all)-1))].Name
	}
	if name != m.selected {
		m.selected, m.detail, m.scroll = name, detail{}, 0
	}
	return m.fetchDetail()
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		return m, m.press(msg.String())
	case fleet:
		row := m.index()
		if m.fleet = &msg; m.index() >= 0 {
			row = m.index()
		}
		return m, tea.Batch(m.choose(row), tea.Tick(interval, func(time.Time) tea.Msg { return m.fetchFleet(m.client) }))
	case detail:
		if m.fetching = false; msg.name != m.selected {
			return m, m.fetchDetail()
		}
		m.detail = msg
		m.scrollBy(0)
	}
	return m, nil
}

func (m *model) press(key string) tea.Cmd {
	switch key {
	case "q", "esc", "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "up", "k":
		return m.choose(m.index() - 1)
	case "down", "j":
		return m.choose(m.index() + 1)
	case "pgup", "b":
		m.scrollBy(-m.paneHeight())
	case "pgdown", "space":
		m.scrollBy(m.paneHeight())
	case "tab":
		m.activityFirst = !m.activityFirst
	}
	return nil
}

func (m *model) scrollBy(lines int) {
	m.scroll = max(0, min(m.scroll+lines, len(m.detail.diff)-m.paneHeight()))
}
