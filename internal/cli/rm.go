package cli

import (
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
)

func (a *app) rmCommand() *cobra.Command {
	var req api.RemoveRequest
	cmd := &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a sandbox and its branch",
		Long: `Remove a sandbox and its branch. One that has work, or is in use, is refused
without --force. Either way 'wtfs undelete' brings it back, whole, for
wtfs.cleanupPeriodDays, unless it is purged.`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			o, err := callOn(cmd.Context(), a, req.Name, api.Remove, req)
			if err != nil {
				return err
			}
			if len(o.Work) > 0 && o.Action == api.WasRemoved && !a.json {
				a.noticef("it had %s; 'wtfs undelete %s' brings it back", strings.Join(o.Work, ", "), shellescape.Quote(o.Name))
			}
			return show(a, o, describeOutcome(o))
		},
	}
	cmd.Flags().BoolVarP(&req.Force, "force", "f", false, "even if it has work, is held or is in use")
	cmd.Flags().BoolVar(&req.Purge, "purge", false, "for good, with any removed earlier under this name, and free the space")
	return cmd
}

func (a *app) undeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "undelete NAME [NEW]",
		Short: "Bring back a removed sandbox",
		Long: `Bring back the sandbox that was last removed under NAME, as NEW if that is given,
with its commits, its index, and its uncommitted and ignored files.`,
		Args:              arguments(1, "NAME", "NEW"),
		ValidArgsFunction: a.completeNames(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := callOn(cmd.Context(), a, args[0], api.Undelete, api.UndeleteRequest{Name: args[0], As: argument(args, 1)})
			if err != nil {
				return err
			}
			return showPath(a, s, s.Path)
		},
	}
}

func (a *app) pruneCommand() *cobra.Command {
	var req api.PruneRequest
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Reclaim temporary sandboxes that are finished with",
		Long: `Remove each temporary sandbox without work whose agent has ended, or that has been
idle for wtfs.cleanupPeriodDays, and purge what was removed longer ago than that.
The daemon does this by itself when it starts and after each unmount.`,
		Args: arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			outcomes, err := callIfUsed(cmd.Context(), a, api.Prune, req)
			if err != nil {
				return err
			}
			would := map[api.Action]api.Action{api.WasKept: "would keep", api.WasRemoved: "would remove", api.WasPurged: "would purge"}
			var lines []string
			for _, o := range outcomes {
				if req.DryRun {
					o.Action = would[o.Action]
				}
				if o.Action != api.WasKept {
					lines = append(lines, describeOutcome(o))
				}
			}
			return show(a, orEmpty(outcomes), lines...)
		},
	}
	cmd.Flags().BoolVarP(&req.DryRun, "dry-run", "n", false, "change nothing, and give each sandbox's reason")
	return cmd
}
