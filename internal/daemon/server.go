package daemon

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/sandbox"
	"github.com/wtfs-dev/wtfs/internal/socket"
	"github.com/wtfs-dev/wtfs/internal/storage"
	"github.com/wtfs-dev/wtfs/internal/supervisor"
)

const (
	// idleTime is how long the daemon stays with nothing mounted, so that a
	// script's next command need not start another.
	idleTime = time.Second

	// lockTimeout is how long the last server may take to leave.
	lockTimeout = 15 * time.Second

	// drainTimeout is how long calls in progress may delay the daemon's end.
	drainTimeout = 5 * time.Second
)

// An ending is a way for the server to end.
type ending int

const (
	stop     ending = iota // unmount everything; the supervisor ends too
	handOver               // leave the mounts to the next server
)

type server struct {
	version   string
	commonDir string
	link      *supervisor.Link
	manager   *sandbox.Manager
	mux       api.Mux
	end       chan ending
	ready     chan struct{}

	mu      sync.Mutex
	calls   int
	leaving bool
	idle    *time.Timer
}

// Serve is the serving process. It starts in the state directory.
func Serve(version string) error {
	detach(3)
	log.SetPrefix(fmt.Sprintf("[%d] ", os.Getpid()))
	log.SetOutput(boundedLog{os.Stderr})
	lock, err := takeLock(".")
	if lock == nil && err == nil {
		report(ready)
		return nil
	}
	s := &server{version: version, end: make(chan ending, 1), ready: make(chan struct{})}
	if err == nil {
		defer lock.Close()
		if err = s.start(); err != nil {
			_ = os.Remove(api.SocketFile) // or it would pass for a daemon that is there to stay
		}
	}
	if err != nil {
		report(err.Error())
		return err
	}
	report(ready)
	return s.run()
}

// takeLock returns nil if another server is there to stay.
func takeLock(dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, "daemon.lock"))
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if locked, err := lock.TryLock(); locked || err != nil {
			return lock, err
		}
		if listening(dir) {
			return nil, nil
		}
	}
	return nil, errors.New("the last daemon has not ended, or 'wtfs fsck' is running; try again when it has")
}

func (s *server) start() error {
	dir, err := syscall.Getwd()
	if err != nil {
		return err
	}
	s.commonDir = filepath.Dir(dir)
	link, inherited, err := supervisor.Connect("supervisor.sock", func() *exec.Cmd { return command(supervisor.Self, SuperviseCommand, s.commonDir) })
	if err != nil {
		return err
	}
	s.link = link
	s.route()
	handle(s, api.Check, (*sandbox.Manager).Check)
	if _, err := s.listen(api.SocketFile, 0); err != nil {
		return err
	}
	if len(inherited) == 0 { // nobody is waiting, and the disk may have been through anything
		if err := storage.Verify("."); err != nil {
			return err
		}
	}
	repo, err := gitwt.Open(s.commonDir)
	if err != nil {
		return err
	}
	s.manager, err = sandbox.Open(sandbox.Config{
		Repo: repo, Keeper: link, Inherited: inherited, OpenDoor: s.listen, Serving: link.Ready, Unmounted: s.checkIdle,
	})
	if err == nil {
		close(s.ready)
	}
	return err
}

// listen serves a socket. Those who call through it are confined to the given
// sandbox, unless that is 0.
func (s *server) listen(path string, confined uint64) (io.Closer, error) {
	l, err := socket.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	go func() {
		<-s.ready
		for {
			conn, err := l.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				log.Print(err)
				time.Sleep(100 * time.Millisecond)
				continue
			}
			go s.serve(conn, confined)
		}
	}()
	return l, nil
}

func (s *server) serve(conn *net.UnixConn, confined uint64) {
	defer conn.Close()
	peer, err := socket.Peer(conn)
	if err != nil || int(peer.Uid) != os.Geteuid() && peer.Uid != 0 || !s.beginCall() {
		return
	}
	defer s.endCall()
	if confined == 0 {
		confined = s.manager.ConfinedTo(int(peer.Pid))
	}
	s.mux.Serve(conn, int(peer.Pid), confined)
}

func (s *server) beginCall() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.leaving {
		s.calls++
	}
	return !s.leaving
}

func (s *server) endCall() {
	s.mu.Lock()
	s.calls--
	s.mu.Unlock()
	s.checkIdle()
}

// checkIdle ends the daemon after idleTime, unless there is then a call or a mount.
func (s *server) checkIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle != nil {
		s.idle.Stop()
	}
	s.idle = time.AfterFunc(idleTime, func() {
		<-s.ready
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.calls == 0 && s.manager.Mounts() == 0 {
			s.leaveLocked(stop)
		}
	})
}

// leave turns new callers away, to wait for the next server.
func (s *server) leave(how ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaveLocked(how)
}

func (s *server) leaveLocked(how ending) {
	if !s.leaving {
		s.leaving = true
		_ = os.Remove(api.SocketFile)
		s.end <- how
	}
}

func (s *server) run() error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-signals
		s.leave(stop)
	}()
	s.checkIdle()
	how := <-s.end
	if s.drain(); how == handOver {
		return s.handOver()
	}
	defer s.link.Quit()
	return s.manager.Close()
}

// handOver does not wait long for a call or a request that is stuck: the next
// server then recovers as from a kill.
func (s *server) handOver() error {
	done := make(chan error, 1)
	go func() { done <- s.manager.HandOver() }()
	select {
	case err := <-done:
		if err == nil {
			s.manager.NoteDrained()
		}
		return err
	case <-time.After(drainTimeout):
		return nil
	}
}

func (s *server) drain() {
	for deadline := time.Now().Add(drainTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		s.mu.Lock()
		calls := s.calls
		s.mu.Unlock()
		if calls == 0 {
			return
		}
	}
}

// boundedLog starts the log afresh when it has grown large.
type boundedLog struct{ *os.File }

func (l boundedLog) Write(p []byte) (int, error) {
	if info, err := l.Stat(); err == nil && info.Size() > 4<<20 {
		_ = l.Truncate(0)
	}
	return l.File.Write(p)
}
