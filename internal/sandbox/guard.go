package sandbox

import (
	"errors"
	"fmt"
	"os"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/guard"
)

// openGuard opens the private git dir and the socket of a hold.
func (s *sandbox) openGuard(h *hold, prepare func(*guard.Guard) error) error {
	if h.Unconfined {
		return nil
	}
	g, err := guard.Open(guard.Config{
		Worktree: s.worktree(), Home: s.dir("guard"), Inside: s.inRuntime(), Branch: s.record().Branch, Pins: s.pins(),
		RefsFile: fs.RefsFile, Container: h.Kind == fs.Container, Reserved: s.reserved,
	})
	if err != nil {
		return err
	}
	if err := prepare(g); err != nil {
		g.Close()
		return fmt.Errorf("prepare the sandbox's own git dir: %w", err)
	}
	if s.guard.Store(g); h.Kind == fs.Container {
		return nil
	}
	if err := errors.Join(os.MkdirAll(s.dir("door"), 0o700), os.WriteFile(s.dir("door", api.DoorFile), nil, 0o600)); err != nil {
		return err
	}
	s.door, err = s.m.OpenDoor(s.dir("door", api.SocketFile), s.id)
	return err
}

func (s *sandbox) closeGuard() {
	if g := s.guard.Swap(nil); g != nil {
		g.Close()
	}
	if s.door != nil {
		_ = s.door.Close()
		s.door = nil
	}
}

// reserved reports whether a branch is a trunk, or another sandbox's.
func (s *sandbox) reserved(ref gitwt.Ref) bool {
	if trunk := s.m.configuredTrunk.Load(); trunk != nil && *trunk == ref {
		return true
	}
	s.m.mu.RLock()
	defer s.m.mu.RUnlock()
	for _, other := range s.m.named {
		if r := other.record(); ref == r.Trunk || ref == r.Branch && other != s {
			return true
		}
	}
	return false
}

// resume prepares the guard of a hold that has begun already.
func resume(*guard.Guard) error { return nil }
