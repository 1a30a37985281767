package gitwt

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// CountCommits runs rev-list --count.
func (g Git) CountCommits(args ...string) (int, error) {
	out, err := g.Line(slices.Concat([]string{"rev-list", "--count"}, args, []string{"--"})...)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(out)
}

// Divergence counts the commits that only a has, and those that only b has.
func (r *Repo) Divergence(a, b OID) (onlyA, onlyB int, err error) {
	out, err := r.Output("rev-list", "--count", "--left-right", string(a+"..."+b), "--")
	if err == nil {
		_, err = fmt.Sscan(out, &onlyA, &onlyB)
	}
	return onlyA, onlyB, err
}

// IsAncestor reports whether a is b or one of its ancestors.
func (r *Repo) IsAncestor(a, b OID) (bool, error) {
	if a == b {
		return true, nil
	}
	return r.Test("merge-base", "--is-ancestor", string(a), string(b))
}

// maxLandings is how many of the trunk's commits absorbed tries.
const maxLandings = 40

// absorbed reports whether the changes on tip have reached trunk as other
// commits, by a squash or a rebase: whether merging tip into trunk, or into one
// of its commits that touch the same files, would change nothing. Unlike a
// comparison of patch ids, that sees white space.
func (r *Repo) absorbed(tip, trunk OID) (bool, error) {
	paths, err := r.ChangedPaths(trunk, tip)
	if err != nil || len(paths) == 0 { // commits that cancel out are still somebody's work
		return false, nil //nolint:nilerr // no common history, so nothing has landed
	}
	args := []string{"rev-list", "--reverse", string(trunk), "^" + string(tip), "--"}
	out, err := r.Env("GIT_LITERAL_PATHSPECS=1").Output(append(args, paths[:min(len(paths), 500)]...)...)
	candidates := strings.Fields(out)
	if err != nil || len(candidates) == 0 {
		return false, err
	}
	for _, commit := range append([]string{string(trunk)}, candidates[:min(len(candidates), maxLandings)]...) {
		merged, err := r.Line("merge-tree", "--write-tree", "--no-messages", commit, string(tip))
		if err != nil {
			continue // a conflict
		}
		if tree, err := r.Line("rev-parse", commit+"^{tree}"); err != nil || tree == merged {
			return err == nil, err
		}
	}
	return false, nil
}

// ChangedPaths returns the paths that tip has changed since it left trunk.
func (r *Repo) ChangedPaths(trunk, tip OID) ([]string, error) {
	return r.Fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", "--merge-base", string(trunk), string(tip))
}

// Unmerged is the commits that lead to some tips, and that neither a trunk nor a
// remote has. Its methods take away those that exist elsewhere after all, and
// start git only where that can change the count.
type Unmerged struct {
	Count int

	repo     *Repo
	trunk    OID
	tips     []OID
	had      []OID
	boundary []OID // the parents of those that are counted, where they are not counted themselves
}

// Unmerged finds them. The trunk, and any of the tips, may be empty.
func (r *Repo) Unmerged(tips []OID, trunk OID) (*Unmerged, error) {
	tips = slices.Compact(slices.Sorted(slices.Values(tips)))
	tips = slices.DeleteFunc(tips, func(id OID) bool { return id == "" || id == trunk })
	u := &Unmerged{repo: r, trunk: trunk, tips: tips}
	if trunk != "" {
		u.had = []OID{trunk}
	}
	if len(tips) == 0 {
		return u, nil
	}
	return u, u.count()
}

func (u *Unmerged) count() error {
	args := []string{"rev-list", "--boundary", "--not", "--remotes", "--not"}
	for _, id := range u.tips {
		args = append(args, string(id))
	}
	for _, id := range u.had {
		args = append(args, "^"+string(id))
	}
	out, err := u.repo.Output(append(args, "--")...)
	if err != nil {
		return err
	}
	u.Count, u.boundary = 0, nil
	for line := range strings.FieldsSeq(out) {
		if id, ok := strings.CutPrefix(line, "-"); ok {
			u.boundary = append(u.boundary, OID(id))
		} else {
			u.Count++
		}
	}
	return nil
}

// Discount takes away a commit and its ancestors, if elsewhere says that it is
// kept elsewhere. An empty id takes away nothing.
func (u *Unmerged) Discount(id OID, elsewhere func() bool) error {
	if u.Count == 0 || id == "" || slices.Contains(u.had, id) || slices.Contains(u.boundary, id) || !elsewhere() {
		return nil
	}
	u.had = append(u.had, id)
	return u.count()
}

// DiscountAbsorbed takes away each tip whose changes the trunk has as other commits.
func (u *Unmerged) DiscountAbsorbed() error {
	if u.trunk == "" || len(u.tips) == 1 && slices.Contains(u.boundary, u.trunk) { // the trunk has nothing that the tip lacks
		return nil
	}
	for _, tip := range u.tips {
		err := u.Discount(tip, func() bool {
			absorbed, _ := u.repo.absorbed(tip, u.trunk) // in doubt, it is work
			return absorbed
		})
		if err != nil {
			return err
		}
	}
	return nil
}
