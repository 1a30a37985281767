package sandbox

import (
	"cmp"
	"os"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

// Diff writes all that a sandbox has changed since it left the trunk.
func (m *Manager) Diff(call *api.Call, req api.DiffRequest) (api.None, error) {
	s, err := m.find(req.Name)
	if err != nil {
		return api.None{}, err
	}
	set, err := m.settings()
	if err != nil {
		return api.None{}, err
	}
	var options []string
	if req.Stat {
		options = append(options, "--stat")
	}
	if req.NameOnly {
		options = append(options, "--name-only")
	}
	scratch, err := os.MkdirTemp(s.dir(), "diff-")
	if err != nil {
		return api.None{}, err
	}
	defer os.RemoveAll(scratch)
	since := s.leftTrunkAt(set)
	return api.None{}, s.readFiles(func(top string) error { return s.worktree().Diff(top, scratch, since, options, call.Output) })
}

// leftTrunkAt returns the last commit of the sandbox's that the trunk has, or failing that its base.
func (s *sandbox) leftTrunkAt(set settings) gitwt.OID {
	r, git := s.record(), s.worktree().Git()
	trunk, _ := s.m.Repo.Resolve(set.trunkOf(r))
	if trunk == "" {
		return r.Base.Commit
	}
	args := []string{"merge-base", "HEAD", string(trunk)}
	if merged := s.stillMerged(trunk); merged != "" {
		args = append(args, string(merged))
	}
	id, _ := git.Line(args...)
	return cmp.Or(gitwt.OID(id), r.Base.Commit)
}
