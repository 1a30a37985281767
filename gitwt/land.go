package gitwt

import (
	"errors"
	"os"
	"slices"
)

// ErrMoved means that a branch is no longer where it was.
var ErrMoved = errors.New("the branch has moved")

// A CheckoutError means that the worktree that has a branch checked out cannot
// follow it, mostly because that would overwrite the user's files.
type CheckoutError struct {
	Top  string
	Said string
}

func (e *CheckoutError) Error() string { return e.Top + ": " + e.Said }

// FastForward moves a branch from old to its descendant, and with it the files
// of the worktree that has it checked out, keeping uncommitted changes there.
func (r *Repo) FastForward(branch Ref, old, descendant OID, reason string) error {
	worktrees, err := r.worktrees()
	if err != nil {
		return err
	}
	if moved, err := r.hasMoved(branch, old); moved || err != nil {
		return errors.Join(err, ErrMoved)
	}
	if gitDir := r.rebasing(branch); gitDir != "" {
		return &CheckoutError{"the worktree of " + gitDir, "a rebase of " + branch.Branch() + " has stopped there; continue it or abort it"}
	}
	if i := slices.IndexFunc(worktrees, func(w listed) bool { return w.branch == branch }); i < 0 {
		err = r.UpdateRefs(reason, RefUpdate{Ref: branch, Old: old, New: descendant})
	} else {
		err = r.followIn(worktrees[i].top, i == 0, descendant, reason)
	}
	if err == nil {
		return nil
	}
	if moved, _ := r.hasMoved(branch, old); moved {
		return ErrMoved
	}
	return err
}

// LostInRebase reports whether rebasing tip onto trunk gave other files than
// merging it would, because a merge commit had changes of its own.
func (r *Repo) LostInRebase(trunk, tip, rebased OID) (bool, error) {
	if merges, err := r.CountCommits("--merges", string(tip), "^"+string(trunk)); merges == 0 || err != nil {
		return false, err
	}
	merged, err := r.Line("merge-tree", "--write-tree", "--no-messages", string(trunk), string(tip))
	if ExitStatus(err) == 1 { // what conflicts is what the rebase left out
		return true, nil
	}
	tree, failed := r.Line("rev-parse", string(rebased)+"^{tree}")
	return tree != merged, errors.Join(err, failed)
}

func (r *Repo) hasMoved(branch Ref, old OID) (bool, error) {
	now, err := r.Resolve(branch)
	return err == nil && now != old, err
}

// followIn runs no hooks: core.hooksPath may lead to the very files that land.
func (r *Repo) followIn(top string, main bool, commit OID, reason string) error {
	git := Git{}.With("-C", top)
	if main && r.Checkout != "" {
		top, git = r.Checkout, r.With("-C", r.Checkout, "--work-tree", r.Checkout)
	}
	err := git.With("-c", "core.hooksPath="+os.DevNull, "-c", "gc.auto=0", "-c", "maintenance.auto=false").Env("GIT_REFLOG_ACTION=wtfs: "+reason).
		Run("merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", string(commit))
	if failure := new(Error); errors.As(err, &failure) {
		return &CheckoutError{top, failure.Said}
	}
	return err
}
