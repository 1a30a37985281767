// Package supervisor keeps a daemon's descriptors open while its serving
// process is replaced. A FUSE connection lives as long as anybody holds its
// descriptor, so callers then wait for the next server instead of failing.
//
// The two processes watch each other over one socket. When the server's end
// closes, the supervisor starts another server, which collects the descriptors.
// When the supervisor's end closes, the server starts another supervisor and
// gives it all of them. The supervisor opens neither the journal nor git.
package supervisor

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/socket"
)

// A server has failed if it dies before it has taken over, or crashes within
// minLifetime, as it would on a request that is resent to each. After
// maxFailures in a row, or startTimeout with no server, the supervisor exits,
// and callers get errors rather than wait for ever.
const (
	minLifetime  = 2 * time.Second
	maxFailures  = 10
	startTimeout = 20 * time.Second

	// backOff is added to the pause before a start by each failure, so that a
	// passing shortage of memory or processes does not use up all the attempts.
	backOff = 30 * time.Millisecond
)

// Self is the running executable, even if its file has since been replaced.
const Self = "/proc/self/exe"

type supervisor struct {
	executable string
	quit       bool
	kept       map[string]*descriptor
	abandon    func(fd int, needed func() bool)
	closing    sync.WaitGroup
}

// Config is what a supervisor needs to know of what it supervises.
type Config struct {
	// Server returns the command that starts a server from an executable.
	Server func(executable string) *exec.Cmd
	// Abandon fails the requests on a descriptor that no server will answer, for as
	// long as it is needed. A write can be waiting for one, and until it returns
	// the connection stays open and this process cannot exit.
	Abandon func(fd int, needed func() bool)
}

// Run supervises the servers that connect to l. It returns when there is nothing
// left to keep, or no server will stay up.
func Run(l *net.UnixListener, c Config) error {
	s := &supervisor{executable: Self, kept: map[string]*descriptor{}, abandon: c.Abandon}
	err := s.run(l, c.Server)
	if err != nil {
		_ = l.Close() // the next server must not wait for us
		for _, d := range s.kept {
			s.drop(d)
		}
	}
	closed := make(chan struct{})
	go func() { s.closing.Wait(); close(closed) }()
	select {
	case <-closed:
	case <-time.After(minLifetime):
	}
	return err
}

// drop closes a descriptor that no server reads any more.
func (s *supervisor) drop(d *descriptor) {
	s.closing.Go(func() {
		if writing := func() bool { return d.writing.Load() > 0 }; writing() {
			s.abandon(d.fd, writing)
		}
		d.close()
	})
}

func (s *supervisor) run(l *net.UnixListener, server func(executable string) *exec.Cmd) error {
	connections := make(chan *net.UnixConn)
	go func() {
		for c, err := l.AcceptUnix(); err == nil; c, err = l.AcceptUnix() {
			connections <- c
		}
	}()
	for last, failures := (child{}), 0; ; last = start(server(s.executable)) {
		select {
		case c := <-connections:
			peer, _ := socket.Peer(c)
			ready := s.serve(newWire(c))
			if s.quit || len(s.kept) == 0 {
				return nil
			}
			if failures++; ready && (peer == nil || int(peer.Pid) != last.pid || !<-last.crashed) {
				failures = 0
			}
		case <-last.crashed:
			failures++
			s.executable = Self // an upgrade that will not start is undone
		case <-time.After(startTimeout):
			return fmt.Errorf("no server started within %v; closing the mounts", startTimeout)
		}
		if failures == maxFailures {
			return fmt.Errorf("the server failed %d times in a row; closing the mounts", maxFailures)
		}
		time.Sleep(time.Duration(max(failures-1, 0)) * backOff)
	}
}

type child struct {
	pid     int
	crashed chan bool // receives when it has exited
}

func start(cmd *exec.Cmd) child {
	c, started := child{crashed: make(chan bool, 1)}, time.Now()
	if err := cmd.Start(); err != nil {
		log.Printf("start a server: %v", err)
		c.crashed <- true
		return c
	}
	c.pid = cmd.Process.Pid
	go func() {
		err := cmd.Wait()
		if err != nil {
			log.Printf("server %d: %v", c.pid, err)
		}
		killed := cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
		c.crashed <- err != nil && !killed && time.Since(started) < minLifetime
	}()
	return c
}

// serve hands over what is kept, then does as the server asks until it is gone.
// It reports whether the server got as far as taking over.
func (s *supervisor) serve(w *wire) (ready bool) {
	defer w.Close()
	s.executable = Self
	// A server that has died already may have left packets to read, so errors
	// in sending do not end the conversation.
	for name, f := range s.kept {
		_ = w.send(packet{verb: verbKeep, name: name, fd: f.fd})
	}
	_ = w.send(packet{verb: verbHello, id: uint64(os.Getpid())})
	for {
		if !ready {
			_ = w.SetReadDeadline(time.Now().Add(startTimeout))
		}
		p, err := w.receive()
		if errors.Is(err, syscall.ECONNRESET) {
			continue // reported once, ahead of what is still queued
		}
		if err != nil {
			return ready
		}
		if p.verb == verbReady {
			ready = true
			_ = w.SetReadDeadline(time.Time{})
		}
		if s.handle(w, p); s.quit {
			return ready
		}
	}
}

func (s *supervisor) handle(w *wire, p packet) {
	f := s.kept[p.name]
	switch p.verb {
	case verbKeep:
		if s.kept[p.name] = (&descriptor{fd: p.fd}); f != nil {
			go f.close()
		}
	case verbDrop:
		if delete(s.kept, p.name); f != nil {
			s.drop(f)
		}
	case verbWrite:
		if f == nil {
			f = &descriptor{fd: -1}
		}
		f.writing.Add(1)
		f.writes.Go(func() { // a write can wait for the server
			defer f.writing.Add(-1)
			_ = w.send(f.write(p))
		})
	case verbSucceed:
		s.executable = p.name
	case verbQuit:
		s.quit = true
	}
}

// A descriptor is not an os.File, which would join Go's poller and be woken by
// every FUSE request.
type descriptor struct {
	fd      int
	writes  sync.WaitGroup
	writing atomic.Int32 // counts the writes
}

func (d *descriptor) close() {
	d.writes.Wait()
	_ = unix.Close(d.fd)
}

func (d *descriptor) write(p packet) packet {
	reply := packet{verb: verbReply, id: p.id}
	for _, part := range p.parts {
		var errno syscall.Errno
		_, err := unix.Write(d.fd, []byte(part))
		errors.As(err, &errno)
		reply.parts = append(reply.parts, string([]byte{byte(errno)}))
	}
	return reply
}
