package gitwt

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// A worktree's state is what its git dir holds besides HEAD and its ties to the
// repository: the index, any operation in progress, and its submodules.
var (
	stateFiles = []string{
		"index", "sharedindex.*", "*_HEAD", "MERGE_*", "SQUASH_MSG", "COMMIT_EDITMSG", "AUTO_MERGE", "BISECT_*",
		"logs", "logs/HEAD", "info", "info/sparse-checkout", "refs",
	}
	stateDirs = []string{"rebase-merge", "rebase-apply", "sequencer", "refs/bisect", "refs/worktree", "refs/rewritten", "modules"}
)

// IsState reports whether a path in a worktree's git dir is its state, or leads to some.
func IsState(name string) bool {
	if strings.HasSuffix(name, ".lock") {
		return false
	}
	return slices.ContainsFunc(stateDirs, func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }) ||
		slices.ContainsFunc(stateFiles, func(pattern string) bool { ok, _ := path.Match(pattern, name); return ok })
}

// copyState makes one trusted git dir's state that of another.
func copyState(to, from string, want func(string) bool) error {
	source, err := mirror.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := mirror.Open(to)
	if err != nil {
		return err
	}
	defer target.Close()
	return mirror.Copy(target, source, ".", want)
}

func isOwnState(name string) bool { return IsState(name) || name == "config.worktree" }

// SaveState copies the worktree's state to dir, and returns the HEAD that goes with it.
func (w Worktree) SaveState(dir string) (Head, error) {
	// A commit moves HEAD and replaces the index in two steps, under index.lock.
	// A lock that outlasts our patience is stale, or has an editor open.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(10 * time.Millisecond) {
		before := w.Stamp()
		head, err := w.Head()
		if err == nil {
			err = copyState(dir, w.Admin, isOwnState)
		}
		_, unlocked := os.Lstat(filepath.Join(w.Admin, "index.lock"))
		if err != nil || unlocked != nil && w.Stamp() == before || time.Now().After(deadline) {
			return head, err
		}
	}
}

// LoadState replaces the worktree's state with what SaveState put in dir.
func (w Worktree) LoadState(dir string) error { return copyState(w.Admin, dir, isOwnState) }

// RenameRebased makes a rebase that is in progress in the saved state in dir
// end on another branch.
func RenameRebased(dir string, from, to Ref) error {
	if name := rebaseRecord(dir, from); name != "" {
		return os.WriteFile(name, []byte(to+"\n"), 0o666)
	}
	return nil
}

// rebaseRecord returns the file in a git dir that says that it is rebasing a branch, or "".
func rebaseRecord(dir string, branch Ref) string {
	for _, name := range [...]string{"rebase-merge/head-name", "rebase-apply/head-name"} {
		name = filepath.Join(dir, name)
		if have, _ := os.ReadFile(name); string(have) == string(branch)+"\n" {
			return name
		}
	}
	return ""
}
