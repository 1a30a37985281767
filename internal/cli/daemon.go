package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/daemon"
	"github.com/wtfs-dev/wtfs/internal/proc"
	"github.com/wtfs-dev/wtfs/internal/text"
)

func (a *app) daemonCommand() *cobra.Command {
	var force bool
	sub := func(use, short string, do func(context.Context) (api.Daemon, error)) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: arguments(0), RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := do(cmd.Context())
			if err != nil {
				return err
			}
			if !d.Running {
				return show(a, d, "not running")
			}
			return show(a, d, fmt.Sprintf("running: pid %d, supervisor %d, version %s, %s", d.PID, d.SupervisorPID, d.Version, text.Count(d.Mounts, "mount")))
		}}
	}
	stop := sub("stop", "Unmount everything and end the daemon; the next command mounts it again",
		func(ctx context.Context) (api.Daemon, error) { return api.Daemon{}, a.stopDaemon(ctx, force) })
	stop.Flags().BoolVarP(&force, "force", "f", false, "even if a sandbox is held or in use; its users then get errors")
	return parent("daemon", "Look at, stop or restart the daemon, which starts by itself",
		sub("status", "Say whether the daemon is running", a.daemonStatus),
		stop,
		sub("restart", "Hand every mount over to this executable, unnoticed by those who use them", a.restartDaemon))
}

// daemonStatus starts the daemon only if it has died and left mounts.
func (a *app) daemonStatus(ctx context.Context) (api.Daemon, error) {
	c, err := a.client()
	if err != nil {
		return api.Daemon{}, err
	}
	if c.Unused() || !daemon.HasMounts(c.Caller.CommonDir) {
		c = c.Passive()
	}
	defer a.meter.start("waiting for the daemon")()
	d, err := api.Status.Call(ctx, a.meter.watch(c), api.None{})
	if errors.Is(err, api.ErrNotRunning) {
		return d, nil
	}
	return d, err
}

func (a *app) stopDaemon(ctx context.Context, force bool) error {
	if d, err := a.daemonStatus(ctx); err != nil || !d.Running {
		return err
	}
	d, err := call(ctx, a, api.Stop, api.StopRequest{Force: force})
	if err == nil {
		a.awaitExit(ctx, d.PID, d.SupervisorPID)
	}
	return err
}

func (a *app) restartDaemon(ctx context.Context) (api.Daemon, error) {
	d, err := a.daemonStatus(ctx)
	if err != nil {
		return d, err
	}
	if d.Running {
		executable, err := os.Executable()
		if err != nil {
			return d, err
		}
		if d, err = call(ctx, a, api.Restart, api.RestartRequest{Executable: executable}); err != nil {
			return d, err
		}
		a.awaitExit(ctx, d.PID)
	}
	return callIfUsed(ctx, a, api.Status, api.None{})
}

func (a *app) awaitExit(ctx context.Context, pids ...int) {
	defer a.meter.start("waiting for the daemon to end")()
	for _, pid := range pids {
		if id, err := proc.Identify(pid); err == nil {
			id.Wait(ctx)
		}
	}
}
