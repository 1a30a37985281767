package cli

import (
	"bytes"
	"context"
	"fmt"
	"time"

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

const followInterval = 200 * time.Millisecond

func (a *app) logCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "log NAME",
		Short: "Show a sandbox's recent changes, and the writes that it refused",
		Long: `Show a sandbox's recent changes, and the writes that it refused, with who tried them.
With --json there is one event on each line.`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.log(cmd.Context(), api.LogRequest{Name: args[0]}, follow)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on showing them as they happen")
	return cmd
}

func (a *app) log(ctx context.Context, req api.LogRequest, follow bool) error {
	for {
		logged, err := callOn(ctx, a, req.Name, api.Log, req)
		if err != nil {
			return err
		}
		for _, e := range logged.Events {
			line := fmt.Sprintf("%s  %-8s  %s", e.Time.Local().Format(time.DateTime), e.Kind, e.Path)
			if e.Operation != "" {
				line += fmt.Sprintf("  (%s by %s, pid %d: %s)", e.Operation, e.Command, e.PID, e.Reason)
			}
			if err := show(a, e, line); err != nil {
				return err
			}
		}
		if !follow {
			return nil
		}
		req.Cursor = logged.Cursor
		time.Sleep(followInterval)
	}
}
