package gitwt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Worktree is a sandbox's registration as a linked worktree: its admin dir,
// as gitrepository-layout(5) describes it. 'git worktree add' would race with
// itself, scan every other worktree, and insist on writing the .git file.
type Worktree struct {
	Repo  *Repo
	Admin string
	Top   string
}

// Worktree returns the sandbox worktree with the given id, registered or not.
func (r *Repo) Worktree(id, top string) Worktree {
	return Worktree{Repo: r, Admin: r.Path("worktrees", worktreePrefix+id), Top: top}
}

// SandboxID returns the id of the sandbox worktree whose git dir, or whose
// submodule's, is given.
func (r *Repo) SandboxID(gitDir string) (id string, ok bool) {
	rest, ok := strings.CutPrefix(gitDir, r.Path("worktrees", worktreePrefix))
	id, _, _ = strings.Cut(rest, "/")
	return id, ok
}

// Git runs git for the worktree without touching its files.
func (w Worktree) Git() Git { return Git{}.With("--git-dir", w.Admin) }

// In runs git for the worktree with its files at top. It takes no lock that it
// can do without, and runs no hook or filter that might be one of those files.
func (w Worktree) In(top string) Git {
	return w.Git().With("-C", top, "--work-tree", top, "-c", "core.hooksPath="+os.DevNull).With(w.Repo.trustedFilters()...).Env("GIT_OPTIONAL_LOCKS=0")
}

// Register creates the admin dir, locked, with HEAD at head. It is put together
// in the empty or missing directory scratch, where fill adds the index and
// whatever else it likes, because other git commands die on half of one.
func (w Worktree) Register(scratch string, head Head, fill func(dir string) error) error {
	if err := os.MkdirAll(scratch, 0o777); err != nil {
		return err
	}
	if err := fill(scratch); err != nil {
		return err
	}
	if err := w.describe(scratch); err != nil {
		return err
	}
	if _, err := os.Stat(w.Repo.Path("git-crypt")); err == nil { // its filter looks for the keys in the worktree's git dir
		_ = os.Symlink("../../git-crypt", filepath.Join(scratch, "git-crypt")) // unless it is there
	}
	if err := w.Repo.initHead(scratch, head); err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		if err := os.MkdirAll(filepath.Dir(w.Admin), 0o777); err != nil {
			return err
		}
		// 'git worktree prune' removes the parent whenever it is empty.
		if err := os.Rename(scratch, w.Admin); !errors.Is(err, fs.ErrNotExist) || attempt == 2 {
			return err
		}
	}
}

const lockPrefix = "wtfs: "

// describe writes the files that tie an admin dir to its worktree and its
// repository, where they are not right already. A lock of the user's stays.
func (w Worktree) describe(dir string) error {
	files := map[string]string{"gitdir": w.Top + "/.git\n", "commondir": "../..\n"}
	if !userLock(dir) {
		files["locked"] = lockPrefix + "sandbox at " + w.Top + "; remove it with 'wtfs rm'"
	}
	for name, text := range files {
		name = filepath.Join(dir, name)
		if have, _ := os.ReadFile(name); string(have) != text {
			if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}

// Lock locks a registered worktree, and corrects its record of where it is.
func (w Worktree) Lock() error { return w.describe(w.Admin) }

// LockedByUser reports whether somebody has replaced wtfs's lock with their own.
func (w Worktree) LockedByUser() bool { return userLock(w.Admin) }

func userLock(dir string) bool {
	reason, err := os.ReadFile(filepath.Join(dir, "locked"))
	return err == nil && !strings.HasPrefix(string(reason), lockPrefix)
}

// Registered reports whether the admin dir is there, with a HEAD.
func (w Worktree) Registered() bool {
	info, err := os.Stat(filepath.Join(w.Admin, "HEAD"))
	return err == nil && info.Size() > 0
}

// Unregister prunes this worktree alone, by moving its admin dir to aside. A
// bare 'git worktree prune' could take the user's worktrees too.
func (w Worktree) Unregister(aside string) error {
	if _, err := os.Lstat(w.Admin); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(aside), os.Rename(w.Admin, aside)); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(w.Admin)) // only if it is empty, as git does
	return nil
}
