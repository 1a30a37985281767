package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
)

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
	logged, err := callOn(ctx, a, req.Name, api.Log, req)
	for ; err == nil; logged, err = a.awaitLog(ctx, req) {
		for _, e := range logged.Events {
			if err := show(a, e, describeEvent(e)); err != nil {
				return err
			}
		}
		if req.Cursor = logged.Cursor; !follow {
			break
		}
	}
	return err
}

// awaitLog waits out a daemon that is not running, under which nothing can change.
func (a *app) awaitLog(ctx context.Context, req api.LogRequest) (api.Logged, error) {
	for {
		time.Sleep(followInterval)
		if logged, err := api.Log.Call(ctx, a.connection.Passive(), req); !errors.Is(err, api.ErrNotRunning) {
			return logged, err
		}
	}
}

func describeEvent(e api.Event) string {
	line := fmt.Sprintf("%s  %-8s  %s", e.Time.Local().Format(time.DateTime), e.Kind, e.Path)
	if e.Operation != "" {
		line += fmt.Sprintf("  (%s by %s, pid %d: %s)", e.Operation, e.Command, e.PID, e.Reason)
	}
	return line
}
