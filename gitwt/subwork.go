package gitwt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/text"
)

// Git is run here only on the git dirs below the admin dir, into which a
// confined agent can put no config, and never on one that a .git file names.

// submodule returns the worktree of the submodule whose git dir is at a path in w's.
func (w Worktree) submodule(dir string) Worktree {
	sub := Worktree{Admin: filepath.Join(w.Admin, dir)}
	sub.Repo = &Repo{Git: withoutFiles(Git{}, sub.Admin), Checkout: cmp.Or(w.Repo.Checkout, w.Repo.CommonDir)} // for trustedFilters
	return sub
}

// changedInSubmodule returns the changes in the submodule whose files are at top,
// even those that git has been told to overlook.
// If the sandbox has no git dir for it, nothing there is known to exist elsewhere.
func (w Worktree) changedInSubmodule(top, name string) (changed []string, err error) {
	if info, err := os.Lstat(top); err != nil || !info.IsDir() {
		return nil, nil //nolint:nilerr // its parent's status has that
	}
	pointer, err := os.Lstat(top + "/.git")
	if sub := w.submodule("modules/" + name); err == nil && pointer.Mode().IsRegular() && name != "" && sub.Registered() {
		if _, err := sub.Repo.Config(); err != nil {
			return nil, err
		}
		status, err := sub.Status(top)
		if err != nil || !status.Overlooks {
			return status.Changed, err
		}
		hidden, err := sub.overlookedEdits(top)
		return slices.Compact(slices.Sorted(slices.Values(append(status.Changed, hidden...)))), err
	}
	entries, err := os.ReadDir(top)
	for _, e := range entries {
		changed = append(changed, e.Name())
	}
	return changed, err
}

// SubmoduleWork describes what the worktree's submodules hold that exists
// nowhere else, apart from uncommitted changes. To merge a commit that points
// at one of theirs does not copy it anywhere.
func (w Worktree) SubmoduleWork() (work []string, err error) {
	dirs := modulesIn(w.Admin)
	for i, dir := range dirs {
		parent, sub := w, w.submodule(dir)
		for _, above := range dirs[:i] {
			if strings.HasPrefix(dir, above+"/") {
				parent = w.submodule(above)
			}
		}
		name := strings.ReplaceAll(strings.TrimPrefix(dir, "modules/"), "/modules/", "/")
		n, err := sub.unsharedCommits(parent)
		if err != nil {
			return nil, fmt.Errorf("submodule %q: %w", name, err)
		}
		if n > 0 {
			work = append(work, fmt.Sprintf("%s in submodule %q that neither your clone of it nor a remote has", text.Count(n, "commit"), name))
		}
		if n, err = sub.unsharedLFSFiles(); err != nil {
			return nil, fmt.Errorf("submodule %q: %w", name, err)
		}
		if n > 0 {
			work = append(work, fmt.Sprintf("%s in submodule %q that your clone of it needs 'git lfs fetch' for", text.Count(n, "Git LFS file"), name))
		}
		if operation := sub.Operation(); operation != "" {
			work = append(work, fmt.Sprintf("a %s in progress in submodule %q", operation, name))
		}
	}
	return work, nil
}

// unsharedCommits counts those that a submodule's refs lead to, or failing that,
// one that its HEAD has left behind and its parent's history points at.
func (w Worktree) unsharedCommits(parent Worktree) (int, error) {
	git, shared := withoutFiles(Git{}, w.Admin), []string{"--not", "--remotes", "--alternate-refs"}
	out, err := git.Output(slices.Concat([]string{"rev-list", "--timestamp", "--all", "--reflog"}, shared)...)
	if out == "" || err != nil {
		return 0, err
	}
	if n, err := git.CountCommits(append([]string{"--all"}, shared...)...); n > 0 || err != nil {
		return n, err
	}
	args, oldest := []string{"log", "-1", "--format=%H", "--no-patch", "--no-show-signature", "--all"}, int64(1<<62)
	for line := range strings.Lines(out) {
		when, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		seconds, _ := strconv.ParseInt(when, 10, 64)
		args, oldest = append(args, "--find-object="+id), min(oldest, seconds)
	}
	const clockSkew = 24 * 60 * 60
	found, err := withoutFiles(Git{}, parent.Admin).Output(append(args, "--ignore-submodules=none", fmt.Sprint("--max-age=", max(0, oldest-clockSkew)))...)
	return min(len(found), 1), err
}

// Submodules returns, by the path of its files, the path of each submodule's
// git dir in the worktree's.
func (w Worktree) Submodules() (map[string]string, error) {
	dirs := map[string]string{}
	if len(modulesIn(w.Admin)) == 0 {
		return dirs, nil
	}
	staged, err := w.readStaged()
	for _, path := range staged.gitlinks {
		dir := "modules/" + staged.moduleNames[path]
		if staged.moduleNames[path] == "" || !w.submodule(dir).Registered() {
			continue
		}
		nested, err := w.submodule(dir).Submodules()
		if err != nil {
			return nil, err
		}
		dirs[path] = dir
		for below, nestedDir := range nested {
			dirs[path+"/"+below] = dir + "/" + nestedDir
		}
	}
	return dirs, err
}

// UntieSubmodules removes the core.worktree that git gives a submodule when it
// clones or moves it. That path is wrong in any other view, and in a fork leads
// to another sandbox's files. Without it, git goes by where the .git file is.
func (w Worktree) UntieSubmodules() (err error) {
	for _, dir := range modulesIn(w.Admin) {
		name := filepath.Join(w.Admin, dir, "config")
		if config, _ := os.ReadFile(name); strings.Contains(string(config), "\tworktree = ") {
			err = errors.Join(err, w.Repo.unset(name, "core.worktree"))
		}
	}
	return err
}
