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
	rules   gitwt.Stamp // empty if they are not known
	head    gitwt.OID
}

// basis is the part of k that can change while the sandbox is parked.
func (k statusKey) basis() gitwt.Stamp { return k.git + k.rules + gitwt.Stamp(k.head) }

func (s *sandbox) statusKey(head gitwt.OID) (key statusKey, ok bool) {
	f, w := s.files.Load(), s.worktree()
	if f != nil {
		key.changes = f.tree.Version()
	}
	key.git, key.rules, key.head = w.Stamp(), w.RulesStamp(), head
	return key, f != nil && key.rules != ""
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
		if key, _ := s.statusKey(head); key.rules != "" && key.basis() == r.Status.Basis {
			return *r.Status, nil
		}
	}
	err = withFiles(func(top string) (err error) {
		if status, err = s.statusIn(top, head); err == nil && top != s.record().Path { // for any view but the public one, op is held
			s.renewParkedStatus(status)
		}
		return err
	})
	return status, err
}

// statusIn is statusAt with the files at top.
func (s *sandbox) statusIn(top string, head gitwt.OID) (status gitwt.Status, err error) {
	s.status.mu.Lock()
	defer s.status.mu.Unlock()
	key, ok := s.statusKey(head)
	switch {
	case ok && key == s.status.key:
		status = s.status.status
	case s.untouched(key):
	default:
		if status, err = s.worktree().Status(top); err != nil {
			return status, err
		}
		s.status.key, s.status.status = key, status
	}
	status.Basis = key.basis()
	return status, nil
}

// renewParkedStatus replaces a recorded status that has gone stale, so that the
// next look need not mount the files again. It needs op.
func (s *sandbox) renewParkedStatus(status gitwt.Status) {
	if r := s.record(); r.Phase == parked && r.Status != nil && r.Status.Basis != status.Basis {
		s.logged(s.update(func(r *record) { r.Status = &status }))
	}
}
