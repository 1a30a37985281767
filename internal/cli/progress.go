package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

const (
	meterDelay    = 500 * time.Millisecond // what is quicker shows nothing
	meterInterval = 100 * time.Millisecond
	spinner       = `|/-\`
)

// A meter is the line on a terminal that says what long work is doing, and for
// how long it has run. It leaves no trace. A nil meter shows nothing.
type meter struct {
	terminal *os.File

	mu      sync.Mutex // also held while anything else is written
	doing   string     // by the daemon's latest word
	drawn   bool
	covered bool // the line is somebody else's
}

// start runs the meter until stop is called. It says what until the daemon says more.
func (m *meter) start(what string) (stop func()) {
	if m == nil {
		return func() {}
	}
	m.doing, m.covered = "", false
	began, stopped := time.Now(), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for pause := meterDelay; ; pause = meterInterval {
			select {
			case <-stopped:
				return
			case <-time.After(pause):
				m.draw(what, time.Since(began))
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
		m.erase()
	}
}

func (m *meter) draw(what string, elapsed time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fd := int(m.terminal.Fd())
	if group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); m.covered || err == nil && int(group) != unix.Getpgrp() {
		return // a background job would write over the prompt
	}
	frame := spinner[int(elapsed/meterInterval)%len(spinner)]
	line := fmt.Sprintf("%c %v %s", frame, elapsed.Truncate(time.Second), text.Line(cmp.Or(m.doing, what)))
	width, _, _ := term.GetSize(fd) // 0 if it is not known
	m.drawn = true
	fmt.Fprint(m.terminal, "\r", ansi.Truncate(line, cmp.Or(width, 80)-1, ""), ansi.EraseLineRight)
}

// erase needs mu while the meter runs.
func (m *meter) erase() {
	if m.drawn {
		m.drawn = false
		fmt.Fprint(m.terminal, "\r", ansi.EraseLineRight)
	}
}

// watch returns a client whose calls move the meter, and write around it. The
// meter comes back after each whole line of notices. Output ends it, since that
// may have started a pager.
func (m *meter) watch(c *api.Client) *api.Client {
	if m == nil {
		return c
	}
	watched := *c
	watched.Notices, watched.Output = aroundMeter{m, c.Notices, true}, aroundMeter{m, c.Output, false}
	watched.Progress = func(doing string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.doing = doing
	}
	return &watched
}

type aroundMeter struct {
	*meter
	to      io.Writer
	resumes bool
}

func (w aroundMeter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.erase()
	w.covered = !w.resumes || !bytes.HasSuffix(p, []byte("\n"))
	return w.to.Write(p)
}
