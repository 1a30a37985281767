package cli

import (
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/top"
)

func (a *app) topCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "top",
		Short: "Watch the sandboxes, with one's diff and activity",
		Long: `Show the sandboxes as they change, with the diff and the activity of the one selected.

Keys: up and down, or k and j, select a sandbox; page up and down, or b and space,
scroll its diff; tab swaps the diff and the activity in a narrow terminal; q quits.`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.json || !isTerminal(a.stdout) {
				return api.Usage.Errorf("top is for a terminal; in a script, use 'wtfs list --json' and 'wtfs log --follow'")
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			return top.Run(cmd.Context(), c)
		},
	}
}
