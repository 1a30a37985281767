package api

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/wtfs-dev/wtfs/internal/socket"
)

// connectTimeout covers a daemon that is mounting hundreds of sandboxes.
const connectTimeout = 2 * time.Minute

// ErrNotRunning is the result of a call when there is no daemon and the client
// may not start one.
var ErrNotRunning = errors.New("the daemon is not running")

// A Client calls one repository's daemon.
type Client struct {
	Caller Caller
	// Start starts the daemon, and returns when it is ready. It may be nil.
	Start           func() error
	Output, Notices io.Writer
	// Progress is told what a long call is doing, or "" if that is not known. It may be nil.
	Progress func(doing string)
}

// Passive returns a client that never starts the daemon. Whatever polls uses it
// after its first call, or it would undo 'wtfs daemon stop'.
func (c *Client) Passive() *Client {
	passive := *c
	passive.Start = nil
	return &passive
}

func (c *Client) progress(doing string) {
	if c.Progress != nil {
		c.Progress(doing)
	}
}

// StateDir returns the repository's state directory.
func (c *Client) StateDir() string { return filepath.Join(c.Caller.CommonDir, StateDir) }

// Unused reports whether wtfs has never made a sandbox in the repository.
func (c *Client) Unused() bool {
	_, err := os.Lstat(c.StateDir())
	return errors.Is(err, fs.ErrNotExist)
}

var errBroken = errors.New("the daemon died before it answered; nothing is lost: look with 'wtfs list', and run the command again if need be")

// Call has the daemon carry out m.
func (m Method[Request, Result]) Call(ctx context.Context, c *Client, request Request) (result Result, err error) {
	for attempt := 0; ; attempt++ {
		conn, err := c.connect(ctx)
		if err != nil {
			return result, err
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
		if out.Encode(header{m.Name, c.Caller, c.Progress != nil}) == nil {
			_ = out.Encode(request) // a server that will not read it says why
		}
		if err = c.readFrames(in); err == nil && in.Decode(&result) != nil {
			err = errBroken
		}
		stop()
		_ = conn.Close()
		if again := errors.Is(err, ErrAgain) || m.Repeatable && errors.Is(err, errBroken); !again || attempt == 5 {
			return result, err
		}
	}
}

func (c *Client) readFrames(in *gob.Decoder) error {
	for {
		var f frame
		switch {
		case in.Decode(&f) != nil:
			return errBroken
		case f.Again:
			return ErrAgain
		case f.Error != nil:
			return f.Error
		case f.Last:
			return nil
		case f.Progress != "":
			c.progress(f.Progress)
		case len(f.Notice) > 0:
			_, _ = c.Notices.Write(f.Notice) // a closed standard error is no reason to stop
		default:
			if _, err := c.Output.Write(f.Output); err != nil {
				return err
			}
		}
	}
}

// connect returns a connection that a server has greeted.
func (c *Client) connect(ctx context.Context) (net.Conn, error) {
	deadline := time.Now().Add(connectTimeout)
	if _, err := os.Lstat(filepath.Join(c.StateDir(), DoorFile)); err == nil {
		return c.knock(ctx)
	}
	for pause := time.Duration(0); ctx.Err() == nil && time.Now().Before(deadline); pause = min(2*pause+time.Millisecond, 100*time.Millisecond) {
		time.Sleep(pause)
		conn, listening, err := c.dial(deadline)
		switch {
		case err == nil || errors.Is(err, fs.ErrPermission):
			return conn, explainDenial(err)
		case listening: // but on its way out
		case c.Start == nil:
			return nil, ErrNotRunning
		default:
			c.progress("starting the daemon")
			if err := c.Start(); err != nil {
				return nil, err
			}
			c.progress("")
			pause = -time.Millisecond / 2 // so that the next is none
		}
	}
	return nil, errors.Join(ctx.Err(), fmt.Errorf("the daemon does not answer; see %s", filepath.Join(c.StateDir(), LogFile)))
}

func explainDenial(err error) error {
	if err != nil {
		return Refused.Errorf("this repository's sandboxes belong to another user; run wtfs as that user (%v)", err)
	}
	return nil
}

// knock connects from under confinement, waiting out a change of server.
func (c *Client) knock(ctx context.Context) (net.Conn, error) {
	for deadline := time.Now().Add(3 * time.Second); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, _, err := c.dial(time.Now().Add(connectTimeout)); err == nil {
			return conn, nil
		}
	}
	return nil, errors.New("the hold on this sandbox has ended; start again with 'wtfs run'")
}

func (c *Client) dial(deadline time.Time) (conn net.Conn, listening bool, err error) {
	conn, err = socket.Dial("unix", filepath.Join(c.StateDir(), SocketFile))
	if err != nil {
		return nil, false, err
	}
	_ = conn.SetReadDeadline(deadline)
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return nil, true, errors.Join(err, conn.Close())
	}
	return conn, true, conn.SetReadDeadline(time.Time{})
}

// DiffHead returns the first limit bytes of a patch, and whether there is more.
// It hangs up there, so the rest is never made.
func DiffHead(ctx context.Context, c *Client, request DiffRequest, limit int) (patch string, more bool, err error) {
	var head []byte
	enough, limited := errors.New("enough"), *c
	limited.Output = writerFunc(func(p []byte) error {
		if head = append(head, p...); len(head) > limit {
			return enough
		}
		return nil
	})
	if _, err = Diff.Call(ctx, &limited, request); errors.Is(err, enough) {
		return string(head[:limit]), true, nil
	}
	return string(head), false, err
}
