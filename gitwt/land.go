package gitwt

import (
	"errors"
	"os"
	"slices"
	"strings"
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
	worktrees, err := r.Worktrees()
	if err != nil {
		return err
	}
	if moved, err := r.hasMoved(branch, old); moved || err != nil {
		return errors.Join(err, ErrMoved)
	}
	if i := slices.IndexFunc(worktrees, func(w Listed) bool { return w.Branch == branch }); i < 0 {
		err = r.UpdateRefs(reason, RefUpdate{Ref: branch, Old: old, New: descendant})
	} else {
		err = r.followIn(worktrees[i].Top, i == 0, descendant, reason)
	}
	if err == nil {
		return nil
	}
	if moved, _ := r.hasMoved(branch, old); moved {
		return ErrMoved
	}
	return err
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

// Conflicts returns the unmerged paths in the worktree's index.
func (w Worktree) Conflicts() (paths []string, err error) {
	entries, err := w.Git().With("-c", "core.fsmonitor=").Fields("ls-files", "-z", "--unmerged")
	for _, entry := range entries {
		_, path, _ := strings.Cut(entry, "\t")
		paths = append(paths, path)
	}
	return slices.Compact(paths), err
}

// Overlooked returns the paths whose changes git has been told to overlook, with
// assume-unchanged or skip-worktree. A sparse checkout uses the latter.
func (w Worktree) Overlooked() (paths []string, err error) {
	entries, err := w.Git().With("-c", "core.fsmonitor=").Fields("ls-files", "-z", "-v", "--sparse")
	for _, entry := range entries {
		if entry[0] != 'H' && entry[0] != 'M' && !strings.HasSuffix(entry, "/") {
			paths = append(paths, entry[2:])
		}
	}
	return paths, err
}

// StopAssuming clears the marks that make git overlook changes to a file, in
// the worktree whose files are at top. A sparse checkout gets its own back at
// the next reset.
func (w Worktree) StopAssuming(top string) error {
	paths, err := w.Overlooked()
	if err != nil || len(paths) == 0 {
		return err
	}
	git := w.In(top).Input(strings.Join(paths, "\x00") + "\x00")
	return errors.Join(git.Run("update-index", "-z", "--no-assume-unchanged", "--stdin"), git.Run("update-index", "-z", "--no-skip-worktree", "--stdin"))
}
