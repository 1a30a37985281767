package gitwt

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// A Head is where a worktree is: on a branch, or detached at a commit.
type Head struct {
	Ref    Ref
	Commit OID // empty if the branch is unborn
}

// File returns h as the text of a HEAD file.
func (h Head) File() string {
	if h.Ref != "" {
		return "ref: " + string(h.Ref) + "\n"
	}
	return string(h.Commit) + "\n"
}

// ParseHead reads the text of a HEAD file, or of any other loose ref.
func ParseHead(text string) (head Head, ok bool) {
	text = strings.TrimSpace(text)
	if target, symbolic := strings.CutPrefix(text, "ref:"); symbolic {
		head.Ref = Ref(strings.TrimSpace(target))
		return head, head.Ref.Valid()
	}
	return Head{Commit: OID(text)}, OID(text).Valid()
}

// headFile returns what a git dir's HEAD file says. With reftable it says nothing valid.
func headFile(gitDir string) (head Head, ok bool) {
	text, _ := os.ReadFile(filepath.Join(gitDir, "HEAD")) // git says what is wrong, when it is asked instead
	return ParseHead(string(text))
}

// Head returns where the worktree is. It asks git whatever the files leave open.
func (w Worktree) Head() (Head, error) {
	if head, ok := headFile(w.Admin); ok && head.Ref == "" {
		return head, nil
	} else if ok && head.Ref.Under("refs/heads/") {
		if branches, _, _ := w.Repo.Refs(head.Ref); branches[head.Ref] != "" {
			return Head{head.Ref, branches[head.Ref]}, nil
		}
	}
	out, err := w.Git().Line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
	if lines := strings.Split(out, "\n"); err == nil && len(lines) >= 2 {
		if lines[1] == "HEAD" {
			return Head{Commit: OID(lines[0])}, nil
		}
		return Head{Ref(lines[1]), OID(lines[0])}, nil
	}
	ref, err := w.Git().Line("symbolic-ref", "HEAD")
	return Head{Ref: Ref(ref)}, err
}

// HeadAmong is Head for a caller that has listed the branches, or needs no branch's commit.
func (w Worktree) HeadAmong(branches Refs) (Head, error) {
	if ref := branchIn(w.Admin); ref != "" {
		return Head{ref, branches[ref]}, nil
	}
	return w.Head()
}

// branchIn returns the branch that HEAD is on in a git dir, or "".
func branchIn(gitDir string) Ref {
	if head, ok := headFile(gitDir); ok {
		return head.Ref
	}
	ref, _ := Git{}.With("--git-dir", gitDir).Line("symbolic-ref", "--quiet", "HEAD")
	return Ref(ref)
}

// MainBranch returns the branch that the main checkout is on, or "".
func (r *Repo) MainBranch() Ref { return branchIn(r.CommonDir) }

// IsOn reports whether the worktree's HEAD names a branch.
func (w Worktree) IsOn(branch Ref) bool { return w.Registered() && branchIn(w.Admin) == branch }

// initHead sets HEAD in a worktree's git dir that is not yet in use.
func (r *Repo) initHead(dir string, head Head) error {
	if !r.Reftable() {
		return os.WriteFile(filepath.Join(dir, "HEAD"), []byte(head.File()), 0o666)
	}
	err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "reftable"), 0o777),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/.invalid\n"), 0o666))
	if err != nil {
		return err
	}
	pointer := filepath.Join(dir, "commondir")
	final, _ := os.ReadFile(pointer)
	if err := os.WriteFile(pointer, []byte(r.CommonDir+"\n"), 0o666); err != nil {
		return err
	}
	return errors.Join(Git{}.With("--git-dir", dir).SetHead(head), os.WriteFile(pointer, final, 0o666))
}

// SetHead points HEAD at a branch, or detaches it, and leaves the index alone.
func (g Git) SetHead(head Head) error {
	if head.Ref != "" {
		return g.Run("symbolic-ref", "HEAD", string(head.Ref))
	}
	return g.Run("update-ref", "--no-deref", "HEAD", string(head.Commit))
}
