package gitwt

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// A Status is what is in a worktree and not in its HEAD.
type Status struct {
	// Changed has the paths that are modified, staged, or untracked and not
	// ignored. An untracked directory stands for all that is in it, and ends in a slash.
	Changed []string
	// Overlooks says that Overlooked has paths, whose changes would not be among those.
	Overlooks bool
	// Basis is for a caller that keeps the status, to tell whether it still holds.
	Basis Stamp
}

// Status returns the status of the worktree, whose files are mounted at top. It
// never lets git look into a nested repository by itself: git would run a status
// there, with a config that whoever works in the sandbox can write.
func (w Worktree) Status(top string) (Status, error) {
	var (
		g     errgroup.Group
		index staged
	)
	g.Go(func() (err error) {
		index, err = w.readStaged()
		return err
	})
	entries, err := w.In(top).Fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")
	if err = cmp.Or(g.Wait(), err); err != nil {
		return Status{}, err
	}
	status := Status{Overlooks: len(index.overlooked) > 0}
	for _, entry := range entries {
		status.Changed = append(status.Changed, entry[min(3, len(entry)):])
	}
	for _, path := range index.gitlinks {
		inside, err := w.changedInSubmodule(filepath.Join(top, path), index.moduleNames[path])
		if err != nil {
			return Status{}, fmt.Errorf("submodule %q: %w", path, err)
		}
		for _, name := range inside {
			status.Changed = append(status.Changed, path+"/"+name)
		}
	}
	return status, nil
}

// overlookedEdits returns the files at top that git has been told to overlook,
// and that differ from the index. One that is absent has nothing to lose.
func (w Worktree) overlookedEdits(top string) ([]string, error) {
	entries, err := w.In(top).Fields("ls-files", "-z", "-v", "--stage", "--sparse")
	var present strings.Builder
	for _, entry := range entries {
		if _, path, _ := strings.Cut(entry, "\t"); isOverlooked(entry) {
			if _, err := os.Lstat(filepath.Join(top, path)); !mirror.Absent(err) {
				present.WriteString(entry[2:] + "\x00")
			}
		}
	}
	if err != nil || present.Len() == 0 {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "wtfs-index-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	// In an index of their own they have no marks and no stat data, so git reads each.
	git := w.In(top).Env("GIT_INDEX_FILE="+dir+"/index").
		With("-c", "core.ignoreStat=false", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=")
	if err := git.Input(present.String()).Run("update-index", "-z", "--index-info"); err != nil {
		return nil, err
	}
	return git.Fields("ls-files", "-z", "--modified")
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
		if (marker.file == "CHERRY_PICK_HEAD" || marker.file == "REVERT_HEAD") && hasReftable(w.Admin) {
			if id, _ := withoutFiles(Git{}, w.Admin).Resolve(Ref(marker.file)); id != "" {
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
