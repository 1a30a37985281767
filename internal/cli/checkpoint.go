package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

func (a *app) checkpointCommand() *cobra.Command {
	var req api.CheckpointRequest
	var list bool
	cmd := &cobra.Command{
		Use:   "checkpoint NAME [LABEL]",
		Short: "Record a sandbox's files, index and HEAD",
		Long: `Record a sandbox as it is this instant, ignored files included, and print the
label for 'wtfs restore'. Without LABEL, checkpoints are numbered.`,
		Example: `  wtfs checkpoint auth before-refactor
  wtfs checkpoint auth --list`,
		Args:              arguments(1, "NAME", "LABEL"),
		ValidArgsFunction: a.completeLabels,
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name, req.Label = args[0], argument(args, 1)
			if list {
				return a.listCheckpoints(cmd.Context(), req.Name)
			}
			if req.Delete && req.Label == "" {
				return api.Usage.Errorf("--delete needs the LABEL of a checkpoint")
			}
			c, err := callOn(cmd.Context(), a, req.Name, api.Checkpoint, req)
			if err != nil {
				return err
			}
			return show(a, c, c.Label)
		},
	}
	cmd.Flags().BoolVarP(&list, "list", "l", false, "list the sandbox's checkpoints")
	cmd.Flags().BoolVar(&req.Delete, "delete", false, "delete the checkpoint, and free what only it has")
	cmd.MarkFlagsMutuallyExclusive("list", "delete")
	return cmd
}

func (a *app) listCheckpoints(ctx context.Context, name string) error {
	list, err := callOn(ctx, a, name, api.Checkpoints, api.Named{Name: name})
	if err != nil {
		return err
	}
	rows := [][]string{{"LABEL", "TIME", "HEAD"}}
	for _, c := range list {
		rows = append(rows, []string{c.Label, c.Time.Local().Format(time.DateTime), gitwt.OID(c.Head).Short()})
	}
	return show(a, orEmpty(list), table(rows)...)
}

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore NAME LABEL",
		Short: "Return a sandbox to a checkpoint",
		Long: `Return a sandbox's files, index and HEAD to a checkpoint. The present is checkpointed
first, so this can be undone. Restored sources are dated now, so builds notice them.`,
		Args:              arguments(0, "NAME", "LABEL"),
		ValidArgsFunction: a.completeLabels,
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := callOn(cmd.Context(), a, args[0], api.Restore, api.CheckpointRequest{Name: args[0], Label: args[1]})
			if err != nil {
				return err
			}
			return show(a, r, fmt.Sprintf("restored %s; what was there is the checkpoint %s", r.Label, r.Undo))
		},
	}
}

func (a *app) completeLabels(cmd *cobra.Command, args []string, prefix string) (labels []string, _ cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.completeNames(false)(cmd, args, prefix)
	}
	list, _ := callOn(cmd.Context(), a, args[0], api.Checkpoints, api.Named{Name: args[0]}) // completion fails quietly
	for _, c := range list {
		labels = append(labels, c.Label)
	}
	return labels, cobra.ShellCompDirectiveNoFileComp
}
