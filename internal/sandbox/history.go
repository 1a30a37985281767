package sandbox

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// history remembers how commits stand to each other, which never changes.
type history struct {
	known *lru.Cache[span, func() (divergence, error)]
}

// A span is a tip and the trunk. What leads to merged has landed already.
type span struct{ trunk, tip, merged gitwt.OID }

// A divergence is how a tip stands to the trunk, and the paths that it has changed.
type divergence struct {
	ahead, behind int
	paths         []string
}

func newHistory() *history {
	known, _ := lru.New[span, func() (divergence, error)](portBlocks) // fails only for a size below 1
	return &history{known}
}

func (h *history) divergence(repo *gitwt.Repo, s span) (divergence, error) {
	if s.tip == s.trunk || s.tip == "" {
		return divergence{}, nil
	}
	h.known.ContainsOrAdd(s, sync.OnceValues(func() (divergence, error) { return measure(repo, s) }))
	compute, ok := h.known.Get(s)
	if !ok {
		return measure(repo, s)
	}
	d, err := compute()
	if err != nil {
		h.known.Remove(s)
	}
	return d, err
}

func measure(repo *gitwt.Repo, s span) (d divergence, err error) {
	if d.behind, d.ahead, err = repo.Divergence(s.trunk, s.tip); err != nil || d.ahead == 0 {
		return d, err
	}
	since := s.trunk
	if s.merged != "" {
		if built, _ := repo.IsAncestor(s.merged, s.tip); built {
			since = s.merged
			d.ahead, err = repo.CountCommits(string(s.tip), "^"+string(s.merged), "^"+string(s.trunk))
		}
	}
	d.paths, _ = repo.ChangedPaths(since, s.tip) // unrelated histories have no overlap to show
	return d, err
}
