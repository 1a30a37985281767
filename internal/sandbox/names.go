package sandbox

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/internal/text"
)

const maxName = 200

// CheckName returns why name cannot be a sandbox's, or nil.
func CheckName(name string) error {
	if name == "" {
		return api.Usage.Errorf("the name is empty; give the sandbox one, such as auth or feat/login")
	}
	if len(name) > maxName {
		return api.Usage.Errorf("the name is %d bytes long; keep it to %d", len(name), maxName)
	}
	for part := range strings.SplitSeq(name, "/") {
		if !gitwt.ValidRefPart(part) || part[0] == '-' || text.Line(part) != part || strings.ContainsFunc(part, unicode.IsSpace) {
			return api.Usage.Errorf("%q cannot name a sandbox; use a name that git takes for a branch, "+
				"with no part that starts with '-' or '.', such as auth or feat/login", name)
		}
	}
	return nil
}

func (m *Manager) noSandbox(name string) error {
	if m.lastRemoved(name) != nil {
		return fmt.Errorf("%w %q; it was removed, and 'wtfs undelete' brings it back", errNoSandbox, name)
	}
	return fmt.Errorf("%w %q; 'wtfs list' shows those that there are", errNoSandbox, name)
}

// place gives r a name, and the path and branch that go with it.
func (m *Manager) place(r *record, name string, set settings) error {
	if err := CheckName(name); err != nil {
		return err
	}
	root, err := m.root(set)
	if err != nil {
		return err
	}
	r.Name, r.Path, r.Branch = name, filepath.Join(root, name), gitwt.BranchRef(set.branchPrefix+name)
	if !r.Branch.Valid() || strings.HasPrefix(set.branchPrefix, "-") || r.Branch.Branch() == "HEAD" {
		return fmt.Errorf("%q is not a valid branch name; change wtfs.branchPrefix with 'git config'", r.Branch.Branch())
	}
	if checkout := m.Repo.Checkout; checkout != "" && proc.Within(root, checkout) {
		return m.Repo.Exclude(root[len(checkout)+1:])
	}
	return nil
}

// rootOf returns the root that a named sandbox was made in.
func rootOf(r *record) string { return strings.TrimSuffix(r.Path, "/"+r.Name) }

type nameTakenError struct{ name string }

func (e nameTakenError) Error() string {
	return fmt.Sprintf("sandbox %q already exists; choose another name, or find it with 'wtfs path'", e.name)
}

// enlist makes s known, with the record r, if its name is free. It gives it a
// port too. The record is not stored yet.
func (m *Manager) enlist(s *sandbox, r record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	ports := map[int]bool{}
	for _, other := range m.all {
		theirs := other.record()
		if other == s || theirs.Phase == removed || theirs.Phase == purging {
			continue
		}
		switch ports[theirs.Port] = true; {
		case !r.named() || !theirs.named():
		case theirs.Name == r.Name:
			return nameTakenError{r.Name}
		case proc.Within(theirs.Path, r.Path) || proc.Within(r.Path, theirs.Path):
			return fmt.Errorf("sandbox %q is in the way of %q, since one would lie inside the other; choose another name", theirs.Name, r.Name)
		}
	}
	if r.Port == 0 || ports[r.Port] {
		if r.Port = freePorts(m.Repo.CommonDir+r.Name, ports); r.Port == 0 {
			return fmt.Errorf("a repository can have %d sandboxes at most; remove some with 'wtfs rm' or 'wtfs prune'", portBlocks)
		}
	}
	s.rec.Store(&r)
	if m.all[s.id] = s; r.named() {
		m.named[r.Name] = s
	}
	return nil
}

// unname frees the name of a sandbox that has left the phases that have one.
func (m *Manager) unname(s *sandbox) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if name := s.record().Name; m.named[name] == s {
		delete(m.named, name)
	}
}
