package daemon

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/internal/api"
)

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
