package gitwt

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// PostCheckout runs the post-checkout hook for a new worktree as 'git worktree
// add' does: found from where the user asked, run in the new worktree, and with
// no GIT_DIR.
func (w Worktree) PostCheckout(req Request) error {
	if req.Untrusted {
		return nil
	}
	hooks := cmp.Or(req.Config.Path("core.hookspath"), w.Repo.Path("hooks"))
	if !filepath.IsAbs(hooks) {
		hooks = filepath.Join(cmp.Or(req.Top, req.GitDir), hooks)
	}
	command := []string{filepath.Join(hooks, "post-checkout")}
	if len(req.Config.under("hook.")) > 0 { // newer gits take hooks from their config too
		command = []string{"git", "-c", "core.hooksPath=" + hooks, "hook", "run", "--ignore-missing", "post-checkout", "--"}
	} else if unix.Access(command[0], unix.X_OK) != nil {
		return nil //nolint:nilerr // there is no hook
	}
	// The shell changes directory, for the reason that Git.Command gives.
	cmd := exec.Command("sh", "-c", `cd "$0" && exec "$@"`, w.Top)
	cmd.Args = append(append(cmd.Args, command...), strings.Repeat("0", len(req.Commit)), string(req.Commit), "1")
	cmd.Env = CleanEnv(req.Env)
	if err := req.run(cmd, req.Progress); err != nil {
		return fmt.Errorf("the post-checkout hook failed: %w", err)
	}
	return nil
}
