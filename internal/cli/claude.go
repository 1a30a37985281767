package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/claude"
	"github.com/wtfs-dev/wtfs/internal/daemon"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

const hooksReach = `The hooks keep agents' files apart. To protect the main checkout too, start Claude
Code with 'wtfs run NAME -- claude'.`

func (a *app) initCommand() *cobra.Command {
	return parent("init", "Set an agent up to use sandboxes", &cobra.Command{
		Use:   "claude",
		Short: "Make Claude Code's worktrees sandboxes",
		Long: `Add the WorktreeCreate and WorktreeRemove hooks to .claude/settings.local.json,
keeping what is there, and have git ignore the file.

` + hooksReach,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return a.initClaude() },
	})
}

func (a *app) initClaude() error {
	c, err := a.client()
	if err != nil {
		return err
	}
	installed, err := claude.Install(c.Caller.Place)
	if err != nil {
		return err
	}
	for _, event := range installed.Shared {
		a.noticef("there is another %s hook, which Claude Code runs too; remove it if it manages worktrees itself", event)
	}
	done := "the hooks are in " + installed.Path + " already"
	if installed.Changed {
		if done = "added the hooks to " + installed.Path; installed.Tracked {
			a.noticef("git tracks the settings, so 'git status' shows this change")
		}
	}
	return show(a, installed, strings.Split(done+"\n"+hooksReach, "\n")...)
}

func (a *app) hookCommand() *cobra.Command {
	return parent("hook", "Answer an agent's hook", &cobra.Command{
		Use:   "claude",
		Short: "Answer Claude Code's WorktreeCreate or WorktreeRemove",
		Long: `Read a hook's event from standard input. For WorktreeCreate, make or reopen a
temporary sandbox and print its path. For WorktreeRemove, remove the sandbox, or park
it if it has work. 'wtfs init claude' has Claude Code run this.`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.hookClaude(cmd.Context()) },
	})
}

func (a *app) hookClaude(ctx context.Context) error {
	event, err := claude.ReadEvent(a.stdin)
	if err != nil {
		return err
	}
	hook := claude.Hook{
		Connect: func(dir string) (*api.Client, error) { return daemon.Connect(dir, a.stderr, a.notices()) },
		Project: cmp.Or(a.dir, os.Getenv("CLAUDE_PROJECT_DIR")), Dir: proc.Cwd(os.Getpid()),
	}
	if event.Creates() {
		s, err := hook.Create(ctx, event)
		if err != nil {
			return err
		}
		return showPath(a, s, s.Path)
	}
	outcome, err := hook.Remove(ctx, event)
	if err != nil {
		return err
	}
	a.adviseOnWork(outcome)
	return show(a, outcome)
}
