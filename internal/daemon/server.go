package daemon

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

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
