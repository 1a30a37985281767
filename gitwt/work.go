package gitwt

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A Status is what is in a worktree and not in its HEAD.
type Status struct {
	// Changed has the paths that are modified, staged, or untracked and not
	// ignored. An untracked directory stands for all that is in it, and ends in a slash.
	Changed []string
}

// Status returns the status of the worktree, whose files are mounted at top.
func (w Worktree) Status(top string) (Status, error) {
	changed, err := w.changed(top)
	return Status{changed}, err
}

// changed never lets git look into a nested repository by itself: git would run
// a status there, with a config that whoever works in the sandbox can write.
func (w Worktree) changed(top string) (changed []string, err error) {
	var (
		g     errgroup.Group
		links gitlinks
	)
	g.Go(func() (err error) {
		links, err = w.gitlinks()
		return err
	})
	entries, err := w.In(top).Fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")
	if err = cmp.Or(g.Wait(), err); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		changed = append(changed, entry[min(3, len(entry)):])
	}
	for _, path := range links.paths {
		inside, err := w.changedInSubmodule(filepath.Join(top, path), links.names[path])
		if err != nil {
			return nil, fmt.Errorf("submodule %q: %w", path, err)
		}
		for _, name := range inside {
			changed = append(changed, path+"/"+name)
		}
	}
	return changed, nil
}

// Operation names the operation in progress in the worktree, or returns "".
func (w Worktree) Operation() string {
	for _, marker := range [...]struct{ file, operation string }{
		{"rebase-merge", "rebase"}, {"rebase-apply", "rebase"}, {"MERGE_HEAD", "merge"}, {"CHERRY_PICK_HEAD", "cherry-pick"},
		{"REVERT_HEAD", "revert"}, {"sequencer", "cherry-pick"}, {"BISECT_LOG", "bisect"},
	} {
		if _, err := os.Lstat(filepath.Join(w.Admin, marker.file)); err == nil {
			return marker.operation
		}
		if w.Repo.Reftable && (marker.file == "CHERRY_PICK_HEAD" || marker.file == "REVERT_HEAD") {
			if id, _ := w.Git().Resolve(Ref(marker.file)); id != "" {
				return marker.operation
			}
		}
	}
	return ""
}

// Stashes counts the entries of the repository's stash that were made on a branch.
func (r *Repo) Stashes(branch Ref) (int, error) {
	out, err := r.Output("rev-list", "--ignore-missing", "--walk-reflogs", "--format=%gs%n%s", "refs/stash", "--")
	count := 0
	for entry := range strings.SplitSeq("\n"+out, "\ncommit ") {
		if strings.Contains(entry, "WIP on "+branch.Branch()+":") || strings.Contains(entry, "On "+branch.Branch()+":") {
			count++
		}
	}
	return count, err
}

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

// maxLandings is how many of the trunk's commits Absorbed tries.
const maxLandings = 40

// Absorbed reports whether the changes on tip have reached trunk as other
// commits, by a squash or a rebase: whether merging tip into trunk, or into one
// of its commits that touch the same files, would change nothing. Unlike a
// comparison of patch ids, that sees white space.
func (r *Repo) Absorbed(tip, trunk OID) (bool, error) {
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
