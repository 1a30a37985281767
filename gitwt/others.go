package gitwt

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// linkedAdmins returns the admin dirs of all linked worktrees, sandboxes or not.
func (r *Repo) linkedAdmins() (dirs []string) {
	entries, _ := os.ReadDir(r.Path("worktrees")) // there may be none
	for _, e := range entries {
		dirs = append(dirs, r.Path("worktrees", e.Name()))
	}
	return dirs
}

// OtherCheckouts returns the tops of the linked worktrees that are not sandboxes.
func (r *Repo) OtherCheckouts() (tops []string) {
	for _, admin := range r.linkedAdmins() {
		if strings.HasPrefix(filepath.Base(admin), worktreePrefix) {
			continue
		}
		if pointer, err := os.ReadFile(admin + "/gitdir"); err == nil && len(pointer) > 0 {
			top := filepath.Dir(strings.TrimRight(string(pointer), "\r\n"))
			if !filepath.IsAbs(top) {
				top = filepath.Join(admin, top)
			}
			tops = append(tops, top)
		}
	}
	return tops
}

// CheckedOutElsewhere reports whether another worktree is on a branch, or may be.
func (w Worktree) CheckedOutElsewhere(branch Ref) bool {
	if w.Repo.Reftable() { // one git for all of them, and not one each
		list, err := w.Repo.worktrees()
		return err != nil || slices.ContainsFunc(list, func(l listed) bool { return l.branch == branch && l.top != w.Top })
	}
	return slices.ContainsFunc(append(w.Repo.linkedAdmins(), w.Repo.CommonDir), func(gitDir string) bool {
		return gitDir != w.Admin && branchIn(gitDir) == branch
	})
}

// rebasing returns the git dir of a worktree that is rebasing a branch, or "".
// It seems detached, but will set the branch when it ends, whatever has landed.
func (r *Repo) rebasing(branch Ref) string {
	for _, gitDir := range append(r.linkedAdmins(), r.CommonDir) {
		if rebaseRecord(gitDir, branch) != "" {
			return gitDir
		}
	}
	return ""
}

// A listed is one entry of 'git worktree list'.
type listed struct {
	top    string
	branch Ref
}

// worktrees lists them all, the main one first.
func (r *Repo) worktrees() (list []listed, err error) {
	fields, err := r.Fields("worktree", "list", "--porcelain", "-z")
	for _, field := range fields {
		switch key, value, _ := strings.Cut(field, " "); key {
		case "worktree":
			list = append(list, listed{top: value})
		case "branch":
			list[len(list)-1].branch = Ref(value)
		}
	}
	return list, err
}
