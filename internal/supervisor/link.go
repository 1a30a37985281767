package supervisor

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/internal/socket"
)

const (
	network = "unixpacket"

	// helloTimeout is how long a supervisor may take to hand over. One that was
	// killed in the middle of an invalidation keeps its socket and never answers.
	// Giving up on one that is only slow would cost every caller its mount.
	helloTimeout = 5 * time.Second

	partsPerWrite = 128 // of at most 300 bytes each
)

// A Link is a server's connection to its supervisor.
type Link struct {
	path       string
	supervisor func() *exec.Cmd

	// mu guards what follows. It is held while a supervisor is replaced, and
	// never while a reply is awaited.
	mu      sync.Mutex
	wire    *wire
	pid     int
	kept    map[string]int // the caller's descriptors, for the next supervisor
	waiting map[uint64]chan packet
	lastID  uint64
	closed  bool
	gone    chan struct{} // closed when the last supervisor is
}

// Connect finds the supervisor that listens at path, and returns by name the
// descriptors that it kept for the last server. If there is none it starts the
// command that supervisor returns, with a listener as descriptor 3.
//
// The caller owns the descriptors, and must Drop each before it closes it.
func Connect(path string, supervisor func() *exec.Cmd) (*Link, map[string]int, error) {
	l := &Link{path: path, supervisor: supervisor, kept: map[string]int{}, waiting: map[uint64]chan packet{}, gone: make(chan struct{})}
	if err := l.collect(); err != nil {
		if err := l.replace(); err != nil {
			return nil, nil, err
		}
	}
	inherited := maps.Clone(l.kept)
	go l.listen()
	return l, inherited, nil
}

func (l *Link) collect() error {
	c, err := socket.Dial(network, l.path)
	if err != nil {
		return err
	}
	w := newWire(c)
	for {
		_ = w.SetReadDeadline(time.Now().Add(helloTimeout))
		p, err := w.receive()
		if err != nil {
			return errors.Join(err, w.Close())
		}
		if p.verb == verbHello {
			l.wire, l.pid = w, int(p.id)
			return w.SetReadDeadline(time.Time{})
		}
		if p.verb == verbKeep {
			l.kept[p.name] = p.fd
		}
	}
}

// replace starts a supervisor and gives it everything. It need not wait: the
// socket holds the descriptors until they are read.
func (l *Link) replace() error {
	listener, err := socket.Listen(network, l.path)
	if err != nil {
		return err
	}
	defer listener.Close()
	f, err := listener.File()
	if err != nil {
		return err
	}
	defer f.Close()
	c, err := socket.Dial(network, l.path)
	if err != nil {
		return err
	}
	cmd := l.supervisor()
	cmd.ExtraFiles = []*os.File{f}
	if err := cmd.Start(); err != nil {
		return errors.Join(fmt.Errorf("start the supervisor: %w", err), c.Close())
	}
	go func() { _ = cmd.Wait() }() // its end is noticed on the socket
	l.wire, l.pid = newWire(c), cmd.Process.Pid
	for name, fd := range l.kept {
		_ = l.wire.send(packet{verb: verbKeep, name: name, fd: fd})
	}
	return nil
}

// listen passes on replies, and replaces each supervisor that dies.
func (l *Link) listen() {
	defer close(l.gone)
	for w := l.wire; w != nil; w = l.recover(w) {
		for p, err := w.receive(); err == nil; p, err = w.receive() {
			l.mu.Lock()
			if reply := l.waiting[p.id]; p.verb == verbReply && reply != nil {
				delete(l.waiting, p.id)
				reply <- p
			}
			l.mu.Unlock()
		}
	}
}

func (l *Link) recover(dead *wire) *wire {
	_ = dead.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, reply := range l.waiting {
		delete(l.waiting, id)
		close(reply)
	}
	if l.closed {
		return nil
	}
	log.Printf("supervisor %d is gone; starting another", l.pid)
	for err := l.replace(); err != nil; err = l.replace() {
		log.Print(err)
		time.Sleep(time.Second)
	}
	_ = l.wire.send(packet{verb: verbReady})
	return l.wire
}

// tell ignores failure to send: that supervisor is dead, and the next is told everything.
func (l *Link) tell(p packet) {
	l.mu.Lock()
	switch p.verb {
	case verbKeep:
		l.kept[p.name] = p.fd
	case verbDrop:
		delete(l.kept, p.name)
	}
	w := l.wire
	l.mu.Unlock()
	_ = w.send(p)
}

// Ready says that the server has taken over. A supervisor that runs another
// executable, as after an upgrade, is then replaced.
func (l *Link) Ready() {
	l.tell(packet{verb: verbReady})
	ours, _ := os.Stat(Self)
	if theirs, err := os.Stat(fmt.Sprintf("/proc/%d/exe", l.PID())); err == nil && !os.SameFile(ours, theirs) {
		l.tell(packet{verb: verbQuit})
	}
}

// PID returns the supervisor's process id.
func (l *Link) PID() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pid
}

// Keep has the supervisor hold a copy of fd.
func (l *Link) Keep(name string, fd int) { l.tell(packet{verb: verbKeep, name: name, fd: fd}) }

// Drop has the supervisor close its copy.
func (l *Link) Drop(name string) { l.tell(packet{verb: verbDrop, name: name}) }

// Write has the supervisor write each message to a kept descriptor, and returns
// each one's error. A message may be written twice if the supervisor dies.
func (l *Link) Write(name string, messages [][]byte) (results []error, err error) {
	for batch := range slices.Chunk(messages, partsPerWrite) {
		p := packet{verb: verbWrite, name: name}
		for _, m := range batch {
			p.parts = append(p.parts, string(m))
		}
		reply, err := l.call(p)
		if err != nil {
			return nil, err
		}
		for _, errno := range reply.parts {
			if errno == "\x00" {
				results = append(results, nil)
			} else {
				results = append(results, syscall.Errno(errno[0]))
			}
		}
	}
	return results, nil
}

func (l *Link) call(p packet) (packet, error) {
	for {
		reply := make(chan packet, 1)
		l.mu.Lock()
		if l.closed {
			l.mu.Unlock()
			return packet{}, errors.New("the daemon is stopping")
		}
		l.lastID++
		p.id, l.waiting[l.lastID] = l.lastID, reply
		w := l.wire
		l.mu.Unlock()
		_ = w.send(p)
		if answer, ok := <-reply; ok {
			return answer, nil
		}
	}
}

// Succeed has the supervisor start the next server from executable.
func (l *Link) Succeed(executable string) { l.tell(packet{verb: verbSucceed, name: executable}) }

// Quit ends the supervisor, and with it every connection that it keeps.
func (l *Link) Quit() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.tell(packet{verb: verbQuit})
	select {
	case <-l.gone:
	case <-time.After(helloTimeout):
	}
}
