package cli

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

type jsonDiff struct {
	Name string `json:"name"`
	Diff string `json:"diff"`
}

func (a *app) diffCommand() *cobra.Command {
	var req api.DiffRequest
	cmd := &cobra.Command{
		Use:   "diff NAME",
		Short: "Show all that a sandbox has changed",
		Long: `Show all that a sandbox has changed since it left the trunk, committed or not,
untracked files included. Its index is not touched.`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			c, err := a.client()
			if err != nil {
				return err
			}
			var patch bytes.Buffer
			if a.json {
				c.Output = &patch
			} else if isTerminal(a.stdout) { // anywhere else it must apply, byte for byte
				c.Output = &text.Writer{To: a.stdout}
			}
			if _, err := callOn(cmd.Context(), a, req.Name, api.Diff, req); err != nil {
				return err
			}
			return show(a, jsonDiff{req.Name, patch.String()})
		},
	}
	cmd.Flags().BoolVar(&req.Stat, "stat", false, "show how much each file has changed")
	cmd.Flags().BoolVar(&req.NameOnly, "name-only", false, "show which files have changed")
	cmd.MarkFlagsMutuallyExclusive("stat", "name-only")
	return cmd
}
