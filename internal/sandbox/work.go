package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/guard"
	"github.com/wtfs-dev/wtfs/internal/text"
	"github.com/wtfs-dev/wtfs/overlay"
)

// A survey is what a sandbox holds at one moment.
type survey struct {
	head        gitwt.Head
	tip         gitwt.OID // of its branch
	status      gitwt.Status
	statusKnown bool
	version     uint64   // of its files, before the status was taken
	work        []string // for a person
}

// survey finds the sandbox's work. When in doubt, it is work. It needs op.
func (s *sandbox) survey(set settings) (v survey, err error) {
	f, err := s.open()
	if err != nil {
		return v, err
	}
	v.version = f.tree.Version()
	w := s.worktree()
	if err := s.publish(); err != nil {
		return v, err
	}
	if v.head, err = w.Head(); err != nil {
		return v, err
	}
	committed := make(chan []string, 1)
	go func() { committed <- s.committedWork(set, v.head, &v.tip) }()

	status, err := s.statusAt(v.head.Commit, s.withFiles)
	var work []string
	if err != nil {
		work = append(work, doubt(err))
	} else if len(status.Changed) > 0 {
		work = append(work, text.Count(len(status.Changed), "uncommitted file"))
	}
	if operation := w.Operation(); operation != "" {
		work = append(work, "a "+operation+" in progress")
	}
	work = append(work, <-committed...)
	if status.Overlooks {
		work = append(work, s.hiddenWork(f)...)
	}
	v.status, v.statusKnown, v.work = status, err == nil, work
	return v, nil
}

// hiddenWork describes the edits that 'git status' has been told to overlook.
func (s *sandbox) hiddenWork(f *files) []string {
	if written, err := s.m.Layers.Size(s.stack(), s.record().Base.Shared); written == 0 && err == nil {
		return nil
	}
	paths, err := s.worktree().Overlooked()
	if err != nil {
		return []string{doubt(err)}
	}
	edited := slices.DeleteFunc(paths, func(path string) bool {
		a, err := f.tree.Resolve(overlay.Root, path)
		return err != nil || a.Ctime.Equal(s.record().Base.Time)
	})
	if len(edited) == 0 {
		return nil
	}
	return []string{"changes that git is told to overlook in " + text.List(edited, 3)}
}

func doubt(err error) string { return fmt.Sprintf("something that git cannot read (%v)", err) }

// committedWork describes the sandbox's stashes and commits, and finds its branch's tip.
func (s *sandbox) committedWork(set settings, head gitwt.Head, tip *gitwt.OID) (work []string) {
	r, repo := s.record(), s.m.Repo
	trunk := set.trunkOf(r)
	refs, _, err := repo.Refs(r.Branch, s.pins(), "refs/stash", cmp.Or(trunk, r.Branch))
	if err != nil {
		return []string{doubt(err)}
	}
	*tip = refs[r.Branch]
	tips, stashes := []gitwt.OID{head.Commit, *tip}, 0
	for ref, id := range refs {
		if ref.Under(s.pins() + guard.KeptPins) {
			tips = append(tips, id)
		} else if ref.Under(s.pins() + guard.StashPins) {
			stashes++
		}
	}
	if refs["refs/stash"] != "" {
		n, err := repo.Stashes(r.Branch)
		if stashes += n; err != nil {
			work = append(work, doubt(err))
		}
	}
	if stashes > 0 {
		work = append(work, text.Count(stashes, "stash"))
	}
	switch n, err := s.unmerged(tips, refs[trunk]); {
	case err != nil:
		work = append(work, doubt(err))
	case n > 0 && trunk != "":
		work = append(work, fmt.Sprintf("%s that neither %s nor a remote has", text.Count(n, "commit"), trunk.Branch()))
	case n > 0:
		work = append(work, text.Count(n, "commit")+" that no remote has")
	}
	submodules, err := s.worktree().SubmoduleWork()
	if err != nil {
		return append(work, doubt(err))
	}
	return append(work, submodules...)
}

// unmerged counts the commits that lead to tips and that nobody else has.
func (s *sandbox) unmerged(tips []gitwt.OID, trunk gitwt.OID) (int, error) {
	r := s.record()
	u, err := s.m.Repo.Unmerged(tips, trunk)
	if err != nil {
		return 0, err
	}
	err = errors.Join(
		u.Discount(r.Merged, func() bool { return s.stillMerged(trunk) != "" }),
		u.Discount(r.Base.Commit, s.baseIsOthers),
		u.DiscountAbsorbed())
	return u.Count, err
}

// stillMerged returns the tip that was last merged, if the trunk still has what came of it.
func (s *sandbox) stillMerged(trunk gitwt.OID) gitwt.OID {
	r := s.record()
	if r.Merged != "" && trunk != "" {
		if landed, _ := s.m.Repo.IsAncestor(r.Landed, trunk); landed && s.m.Repo.Run("cat-file", "-e", string(r.Merged)) == nil {
			return r.Merged
		}
	}
	return ""
}

// baseIsOthers reports whether the user has the base apart from any sandbox: then
// it is where the sandbox started, not its work.
func (s *sandbox) baseIsOthers() bool {
	args := []string{string(s.record().Base.Commit), "--ignore-missing", "--not", "HEAD", "--tags"}
	for _, other := range s.m.inPhase(creating, mounted, parked, removing) {
		args = append(args, "--exclude="+other.record().Branch.Branch())
	}
	n, err := s.m.Repo.CountCommits(append(args, "--branches")...)
	return n == 0 && err == nil
}

func joinWork(work []string) string {
	if last := len(work) - 1; last > 0 {
		return strings.Join(work[:last], ", ") + " and " + work[last]
	}
	return strings.Join(work, "")
}
