package gitwt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/renameio/v2"
)

// A Place is where a directory is in a repository.
type Place struct {
	CommonDir string
	GitDir    string // of the worktree that the directory is in
	Top       string // of that worktree; empty in a git dir
}

// Locate finds the repository that dir is in.
func Locate(dir string) (Place, error) {
	// Outside a worktree this fails only after the first two lines.
	out, err := Git{}.With("-C", dir).Line("rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir", "--show-toplevel")
	switch lines := strings.Split(out, "\n"); {
	case len(lines) == 3 && err == nil:
		place := Place{lines[0], lines[1], lines[2]}
		if parent := place.superproject(); parent != "" {
			return Locate(parent)
		}
		place.noteCheckout()
		return place, nil
	case len(lines) == 2 && err != nil:
		return Place{CommonDir: lines[0], GitDir: lines[1]}, nil //nolint:nilerr // there is no top
	case err == nil:
		return Place{}, errors.New("the repository's path has a newline in it, which a linked worktree cannot record; rename it")
	case strings.Contains(err.Error(), "not a git repository (or any"):
		return Place{}, fmt.Errorf("%s is not in a git repository; go to one, or pass -C DIR", dir)
	}
	return Place{}, err
}

// superproject returns a directory of the checkout around p, if p is a submodule
// in a sandbox, which is part of the sandbox and no repository of the user's.
func (p Place) superproject() string {
	if !strings.Contains(p.GitDir, "/modules/") {
		return ""
	}
	if own, _ := (Git{}).With("--git-dir", p.GitDir).Line("config", "--local", borrowerKey); own != "true" {
		return ""
	}
	return filepath.Dir(p.Top)
}

// checkoutFile has the top of the main worktree of a separate git dir. Git
// itself records that nowhere, and a confined agent must be kept out of it.
const checkoutFile = "wtfs.checkout"

func (p Place) noteCheckout() {
	if p.GitDir != p.CommonDir || p.CommonDir == p.Top+"/.git" {
		return
	}
	name := filepath.Join(p.CommonDir, checkoutFile)
	if have, _ := os.ReadFile(name); string(have) != p.Top && gitDirAt(p.Top) == p.CommonDir {
		_ = renameio.WriteFile(name, []byte(p.Top), 0o644) // where that fails, no sandbox can be made either
	}
}

// gitDirAt returns the git dir of the checkout at top, or "".
func gitDirAt(top string) string {
	dir, err := Git{}.Line("rev-parse", "--resolve-git-dir", top+"/.git")
	if err == nil {
		dir, _ = filepath.EvalSymlinks(dir)
	}
	return dir
}

// A Repo is a repository: the part that all its worktrees share.
type Repo struct {
	Git
	CommonDir    string
	ObjectFormat string // "sha1" or "sha256"

	// Checkout is the top of the main worktree. It is empty if the repository
	// is bare, or has a separate git dir and nobody has said where its files are.
	Checkout string

	filters atomic.Pointer[[]string] // trustedFilters, as of the last Config

	// refsMu spares our own deletions from timing out on packed-refs.lock.
	refsMu sync.Mutex
	// configMu does the same for config.lock, which has no timeout at all.
	configMu sync.Mutex
}

// Open returns the repository whose common dir is given.
func Open(commonDir string) (*Repo, error) {
	r := &Repo{Git: Git{}.With("--git-dir", commonDir), CommonDir: commonDir, ObjectFormat: "sha1"}
	config, err := r.Config()
	if err != nil {
		return nil, err
	}
	if format := config.Local("extensions.objectformat"); format != "" {
		r.ObjectFormat = format
	}
	if storage := config.Local("extensions.refstorage"); storage != "" && storage != "files" && storage != "reftable" {
		return nil, fmt.Errorf("extensions.refStorage is %q; wtfs needs the refs in the git dir, as files or reftable", storage)
	}
	r.Checkout = r.mainCheckout(config)
	return r, nil
}

// Reftable reports whether the refs are in tables, and not files. It looks each
// time, since 'git refs migrate' can change that under a running daemon.
func (r *Repo) Reftable() bool { return hasReftable(r.CommonDir) }

func hasReftable(gitDir string) bool {
	_, err := os.Stat(filepath.Join(gitDir, "reftable", "tables.list"))
	return err == nil
}

// Path joins elements to the common dir.
func (r *Repo) Path(elements ...string) string {
	return filepath.Join(r.CommonDir, filepath.Join(elements...))
}

func (r *Repo) mainCheckout(config Config) string {
	if dir := config.Local("core.worktree"); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	} else if dir != "" {
		return r.Path(dir)
	}
	if top, _ := os.ReadFile(r.Path(checkoutFile)); len(top) > 0 && gitDirAt(string(top)) == r.CommonDir {
		return string(top)
	}
	if bare, _ := config.Bool("core.bare", false); !bare && filepath.Base(r.CommonDir) == ".git" {
		return filepath.Dir(r.CommonDir)
	}
	return ""
}

// ResolveCommit returns the commit that rev names to the worktree with the given git dir.
func ResolveCommit(gitDir, rev string) (OID, error) {
	git := Git{}.With("--git-dir", gitDir)
	name := rev + "^{commit}"
	if strings.HasPrefix(rev, ":/") {
		name = rev // all that follows is the text to look for
	}
	id, err := git.Line("rev-parse", "--verify", "--quiet", "--end-of-options", name)
	switch {
	case err == nil && !strings.HasPrefix(id, "^"):
		return OID(id), nil
	case rev == "HEAD" && ExitStatus(err) == 1:
		return "", errors.New("there is no commit to start from; make a first commit, or pass --from REV")
	}
	return "", fmt.Errorf("%q does not name a commit; pass a branch, a tag or a commit id", rev)
}
