package gitwt

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// PostCheckout runs the post-checkout hook for a new worktree, as 'git worktree add' does.
func (w Worktree) PostCheckout(config Config, commit OID, env []string, output io.Writer) error {
	if _, err := os.Stat(w.Repo.Path("hooks", "post-checkout")); err != nil && config.Get("core.hookspath") == "" {
		return nil //nolint:nilerr // there is no hook
	}
	cmd := Git{}.With("-C", w.Top).Command("hook", "run", "--ignore-missing", "post-checkout", "--", strings.Repeat("0", len(commit)), string(commit), "1")
	cmd.Env, cmd.Stdout, cmd.Stderr = CleanEnv(env), output, output
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the post-checkout hook failed: %w", err)
	}
	return nil
}
