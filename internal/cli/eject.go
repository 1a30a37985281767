package cli

import (
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/daemon"
)

func (a *app) ejectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "eject",
		Short: "Remove wtfs from the repository, leaving plain worktrees",
		Long: `Turn each sandbox into a plain git worktree at the same path, with its files, index,
branch and stash, and then remove wtfs's settings, refs and state. It refuses while
a sandbox is in use or has checkpoints, or a removed one has work. If it is cut short
nothing is lost; run it again.`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			outcomes, err := callIfUsed(cmd.Context(), a, api.Eject, api.None{})
			if err != nil {
				return err
			}
			if err := a.stopDaemon(cmd.Context(), false); err != nil {
				return err
			}
			stop := a.meter.start("deleting wtfs's state")
			err = daemon.RemoveState(a.connection.Caller.CommonDir)
			if stop(); err != nil {
				return err
			}
			var lines []string
			for _, o := range outcomes {
				lines = append(lines, describeOutcome(o))
			}
			return show(a, orEmpty(outcomes), append(lines, "the repository has nothing of wtfs's left")...)
		},
	}
}
