package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

func (a *app) mergeCommand() *cobra.Command {
	var req api.MergeRequest
	cmd := &cobra.Command{
		Use:   "merge NAME",
		Short: "Land a sandbox's commits on the trunk, if the gate passes",
		Long: `Rebase a sandbox's commits onto the trunk, run wtfs.gate on exactly the commit that
would land, fast-forward the trunk, and remove the sandbox. Merges wait their turn.
A conflict or a failed gate changes nothing.`,
		Example: `  git config wtfs.gate 'make test'
  wtfs merge auth`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			if req.Name = args[0]; req.Message != "" && !req.Squash && !req.NoFF {
				return api.Usage.Errorf("--message is for the commit that --squash or --no-ff makes; add one of them")
			}
			m, err := callOn(cmd.Context(), a, req.Name, api.Merge, req)
			if err != nil {
				return err
			}
			landed := fmt.Sprintf("landed %s on %s, now at %s", text.Count(m.Commits, "commit"), m.Trunk, gitwt.OID(m.Commit).Short())
			if m.Commits == 0 {
				landed = fmt.Sprintf("%s has everything in %s already", m.Trunk, m.Name)
			}
			return show(a, m, landed, describeOutcome(m.Outcome))
		},
	}
	cmd.Flags().BoolVar(&req.Keep, "keep", false, "keep the sandbox")
	cmd.Flags().BoolVar(&req.Squash, "squash", false, "land one commit")
	cmd.Flags().BoolVar(&req.NoFF, "no-ff", false, "land the commits under a merge commit")
	cmd.Flags().BoolVar(&req.NoGate, "no-gate", false, "land without running the gate")
	cmd.Flags().StringVarP(&req.Message, "message", "m", "", "the message for --squash or --no-ff")
	cmd.MarkFlagsMutuallyExclusive("squash", "no-ff")
	return cmd
}
