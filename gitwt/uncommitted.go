package gitwt

import (
	"fmt"
	"os"
	"strings"
)

// Uncommitted is how a checkout differs from its HEAD.
type Uncommitted struct {
	Head OID
	// Paths has every file that may differ, on disk or in the index. One that ends
	// in a slash is an untracked repository.
	Paths []string
	// Submodules has those whose own files or HEAD differ.
	Submodules []string

	// These are input to 'git update-index --index-info'.
	removals, additions strings.Builder
	intended            []string // added with 'git add -N'
}

// ReadUncommitted looks at the checkout at top without changing it, not even
// the stat data in its index.
func ReadUncommitted(top string) (*Uncommitted, error) {
	lines, err := readCheckout(top).Fields("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind",
		"--no-renames", "--untracked-files=all", "--ignore-submodules=none")
	if err != nil {
		return nil, err
	}
	u := new(Uncommitted)
	for _, line := range lines {
		kind, rest, _ := strings.Cut(line, " ")
		switch fields := strings.SplitN(rest, " ", statusFields[kind]); {
		case len(fields) == 0 || len(fields) != statusFields[kind]:
			return nil, fmt.Errorf("git status printed %q, which wtfs does not understand", line)
		case kind == "#" && fields[0] == "branch.oid":
			u.Head = OID(fields[1])
		case kind == "?":
			u.Paths = append(u.Paths, rest)
		case kind == "1":
			u.addChanged(fields)
		case kind == "u":
			u.addUnmerged(fields)
		}
	}
	return u, nil
}

// statusFields is how many fields follow each kind of line in git-status(1).
var statusFields = map[string]int{"#": 2, "?": 1, "1": 8, "u": 10}

const gitlinkMode, absentMode = "160000", "000000"

// addChanged takes: XY, submodule state, three modes, two ids, path.
func (u *Uncommitted) addChanged(f []string) {
	state, indexMode, diskMode, indexID, path := f[0], f[3], f[4], f[6], f[7]
	if state[0] != '.' {
		u.unstage(path, indexID)
		u.stage(path, indexMode, indexID, 0)
	}
	if state[1] == 'A' {
		u.intended = append(u.intended, path)
	}
	if diskMode != gitlinkMode {
		u.Paths = append(u.Paths, path)
	} else {
		u.Submodules = append(u.Submodules, path)
	}
}

// addUnmerged takes: XY, submodule state, four modes, three ids, path.
func (u *Uncommitted) addUnmerged(f []string) {
	path := f[9]
	u.unstage(path, f[6])
	for i := range 3 {
		u.stage(path, f[2+i], f[6+i], i+1)
	}
	u.Paths = append(u.Paths, path)
}

func (u *Uncommitted) unstage(path, anyID string) {
	fmt.Fprintf(&u.removals, "0 %s\t%s\x00", strings.Repeat("0", len(anyID)), path)
}

func (u *Uncommitted) stage(path, mode, id string, stage int) {
	if mode != absentMode {
		fmt.Fprintf(&u.additions, "%s %s %d\t%s\x00", mode, id, stage, path)
	}
}

// inNew runs git at the top of a worktree or submodule that no agent has been in yet.
func inNew(top string) Git {
	return Git{}.With("-C", top, "-c", "core.hooksPath="+os.DevNull).Env("GIT_LITERAL_PATHSPECS=1")
}

// CheckOutHead moves the new submodule at top to the commit that the changes are to.
func (u *Uncommitted) CheckOutHead(top string) error {
	return inNew(top).Run("checkout", "--quiet", "--detach", "--no-recurse-submodules", string(u.Head))
}

// Stage makes the same changes to the index of the new worktree at top. Its
// files must have them already.
func (u *Uncommitted) Stage(top string) error {
	git := inNew(top)
	if u.removals.Len() > 0 {
		if err := git.Input(u.removals.String()+u.additions.String()).Run("update-index", "-z", "--index-info"); err != nil {
			return err
		}
	}
	if len(u.intended) == 0 {
		return nil
	}
	return git.Input(strings.Join(u.intended, "\x00")).Run("add", "--intent-to-add", "--force", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul")
}
