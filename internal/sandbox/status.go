package sandbox

import (
	"sync"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// A statusCache spares a 'git status' while nothing that it reads has changed.
type statusCache struct {
	mu     sync.Mutex
	key    statusKey
	status gitwt.Status
}

type statusKey struct {
	changes uint64
	git     gitwt.Stamp
	head    gitwt.OID
}

func (s *sandbox) statusKey(head gitwt.OID) (key statusKey, ok bool) {
	f := s.files.Load()
	if f == nil {
		return key, false
	}
	return statusKey{f.tree.Version(), s.worktree().Stamp(), head}, true
}

// rememberClean notes the status of a sandbox that was made this instant.
func (s *sandbox) rememberClean() error {
	key, _ := s.statusKey(s.record().Base.Commit)
	s.status.mu.Lock()
	s.status.key = key
	s.status.mu.Unlock()
	return s.update(func(r *record) { r.Fresh = key.git })
}

// untouched reports whether the sandbox is as it was made. That outlasts the
// daemon, after which git would have to look at every file.
func (s *sandbox) untouched(key statusKey) bool {
	r, f := s.record(), s.files.Load()
	return key.git == r.Fresh && key.head == r.Base.Commit && f != nil && f.tree.Untouched()
}

// statusAt returns the sandbox's status, given where its HEAD is. withFiles is
// s.withFiles or s.readFiles, according to whether the caller has op.
func (s *sandbox) statusAt(head gitwt.OID, withFiles func(func(top string) error) error) (status gitwt.Status, err error) {
	if r := s.record(); r.Status != nil && r.Phase == parked {
		return *r.Status, nil
	}
	err = withFiles(func(top string) (err error) {
		s.status.mu.Lock()
		defer s.status.mu.Unlock()
		key, ok := s.statusKey(head)
		if ok && key == s.status.key {
			status = s.status.status
			return nil
		}
		if ok && s.untouched(key) {
			return nil
		}
		if status, err = s.worktree().Status(top); err == nil {
			s.status.key, s.status.status = key, status
		}
		return err
	})
	return status, err
}
