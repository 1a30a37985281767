package sandbox

import (
	"errors"
	"os"
	"time"
)

// patience is how long a git command is given to finish. A lock that outlasts it
// is stale, or has an editor open.
const patience = time.Second

var errGitBusy = errors.New("git is in the middle of a command")

// atOneInstant runs save while the sandbox's files stand still, and if possible
// between two git commands, so that the files, index and HEAD that it saves
// belong together. The files must be open.
func (s *sandbox) atOneInstant(save func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(3 * time.Millisecond) {
		err := s.standingStill(func(busy bool) error {
			if busy && time.Now().Before(deadline) {
				return errGitBusy
			}
			return save()
		})
		if !errors.Is(err, errGitBusy) {
			return err
		}
	}
}

func (s *sandbox) standingStill(use func(gitBusy bool) error) error {
	defer s.files.Load().views.Pause()()
	if g := s.guard.Load(); g != nil {
		return g.Still(use)
	}
	_, unlocked := os.Lstat(s.worktree().Admin + "/index.lock")
	return use(unlocked == nil)
}
