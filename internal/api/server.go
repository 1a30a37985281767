package api

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Call is a request being served. Its context ends if the client goes away.
type Call struct {
	context.Context
	Caller
	Method string
	PID    int

	// Confined is the id of the sandbox that the caller is confined to, or 0.
	Confined uint64

	// Output and Notices reach the caller's standard output and standard error.
	Output, Notices io.Writer

	doing *atomic.Pointer[string] // nil unless the caller shows progress
}

// Progressf says what the call is doing now. It is cheap and never waits: only
// what lasts is sent, and only to a caller that shows it.
func (c *Call) Progressf(format string, args ...any) {
	if c.doing != nil {
		c.doing.Store(new(fmt.Sprintf(format, args...)))
	}
}

// Noticef tells the caller something on the way.
func (c *Call) Noticef(format string, args ...any) {
	_, _ = fmt.Fprintf(c.Notices, "wtfs: "+format+"\n", args...) // it may have gone
}

// Background returns a call on the daemon's own behalf.
func Background() *Call {
	return &Call{Context: context.Background(), Output: io.Discard, Notices: io.Discard}
}

// ErrAgain makes the client send its call to the next server.
var ErrAgain = errors.New("this daemon is leaving")

// A Mux routes calls to handlers.
type Mux struct {
	// Before runs ahead of every handler, and may refuse the call.
	Before   func(*Call) error
	handlers map[string]func(*Call, *gob.Decoder, *replier) error
}

// Handle makes handler serve m.
func (m Method[Request, Result]) Handle(mux *Mux, handler func(*Call, Request) (Result, error)) {
	if mux.handlers == nil {
		mux.handlers = map[string]func(*Call, *gob.Decoder, *replier) error{}
	}
	mux.handlers[m.Name] = func(call *Call, in *gob.Decoder, r *replier) error {
		var request Request
		if err := in.Decode(&request); err != nil {
			return err
		}
		go r.watch()
		if err := mux.Before(call); err != nil {
			return err
		}
		result, err := handler(call, request)
		if err == nil && r.send(frame{Last: true}) == nil {
			_ = r.out.Encode(result) // the client has gone
		}
		return err
	}
}

// Serve answers the one call on c, from the process pid.
func (mux *Mux) Serve(c net.Conn, pid int, confined uint64) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r := &replier{conn: c, out: gob.NewEncoder(c), cancel: cancel}
	in := gob.NewDecoder(c)
	var h header
	if _, err := c.Write([]byte{greeting}); err != nil || in.Decode(&h) != nil {
		return
	}
	call := &Call{
		Context: ctx, Caller: h.Caller, Method: h.Method, PID: pid, Confined: confined,
		Output:  writerFunc(func(p []byte) error { return r.send(frame{Output: p}) }),
		Notices: writerFunc(func(p []byte) error { return r.send(frame{Notice: p}) }),
	}
	if h.Progress {
		call.doing = new(atomic.Pointer[string])
		go r.sendProgress(call)
	}
	err := fmt.Errorf("the running daemon is too old to know %q; run 'wtfs daemon restart'", h.Method)
	if handler := mux.handlers[h.Method]; handler != nil {
		err = handler(call, in, r)
	}
	if err != nil {
		_ = r.send(frame{Last: true, Error: &Error{CodeOf(err), err.Error()}, Again: errors.Is(err, ErrAgain)})
	}
}

type replier struct {
	conn   net.Conn
	cancel func()

	mu    sync.Mutex
	out   *gob.Encoder
	ended bool
}

func (r *replier) send(f frame) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return io.ErrClosedPipe
	}
	r.ended = f.Last
	return r.out.Encode(f)
}

const progressInterval = 100 * time.Millisecond

func (r *replier) sendProgress(call *Call) {
	for tick := time.Tick(progressInterval); ; {
		select {
		case <-call.Done():
			return
		case <-tick:
			if doing := call.doing.Swap(nil); doing != nil {
				_ = r.send(frame{Progress: *doing}) // the call may have just ended
			}
		}
	}
}

// watch cancels the call when the client hangs up. It sends nothing more.
func (r *replier) watch() {
	_, _ = r.conn.Read(make([]byte, 1))
	r.cancel()
}

type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(p) }
