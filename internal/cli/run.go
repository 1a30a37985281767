package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/confine"
	"github.com/wtfs-dev/wtfs/internal/daemon"
	"github.com/wtfs-dev/wtfs/internal/sandbox"
)

func (a *app) runCommand() *cobra.Command {
	var req api.HoldRequest
	cmd := &cobra.Command{
		Use:   "run NAME -- COMMAND...",
		Short: "Run a command confined to a sandbox",
		Long: `Hold a sandbox and run a command in it. Meanwhile nobody else can write to the
sandbox, and the command can write to nothing else of the repository: not the main
checkout, other sandboxes, other branches, the shared config or the shared stash.

A sandbox that does not exist is made, as a temporary one: it goes when the command
ends, unless it has work. The exit status is the command's.`,
		Example: `  wtfs run auth -- claude
  wtfs run auth --in-place -- make test`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) < 2 || dash != 1 {
				return errors.New("give NAME, then --, then the command")
			}
			return nil
		},
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			return a.run(cmd.Context(), req, args[1:])
		},
	}
	cmd.Flags().BoolVar(&req.InPlace, "in-place", false, "show the sandbox at the main checkout's own path")
	cmd.Flags().BoolVar(&req.Join, "join", false, "run beside whoever holds the sandbox")
	return cmd
}

func (a *app) run(ctx context.Context, req api.HoldRequest, args []string) error {
	if err := sandbox.CheckName(req.Name); err != nil {
		return err
	}
	held, err := call(ctx, a, api.Hold, req)
	if err != nil {
		return err
	}
	if held.Plan.Unconfined && !held.Nested {
		a.noticef("wtfs.confine is false, so the main checkout and git's shared state are open to this command")
	}
	status, err := a.runHeld(ctx, req.Name, held.Plan, args)
	if !held.Nested {
		if outcome, failed := a.release(ctx, req.Name); failed != nil {
			a.noticef("%v", failed)
		} else {
			a.adviseOnWork(outcome)
		}
	}
	if err != nil {
		return err
	}
	if status.Signaled() {
		confine.Raise(status.Signal())
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(status.ExitStatus())
}

// takeoverTime is ample for one server to follow another.
const takeoverTime = 2 * time.Second

// release starts no daemon. That would undo a stop, and hold up a shutdown of
// the machine. The next one ends the hold by itself.
func (a *app) release(ctx context.Context, name string) (api.Outcome, error) {
	a.connection = a.connection.Passive()
	for deadline := time.Now().Add(takeoverTime); ; time.Sleep(10 * time.Millisecond) {
		outcome, err := call(ctx, a, api.Release, api.Named{Name: name})
		if !errors.Is(err, api.ErrNotRunning) || !daemon.HasMounts(a.connection.Caller.CommonDir) || time.Now().After(deadline) {
			return outcome, err
		}
	}
}

func (a *app) runHeld(ctx context.Context, name string, plan confine.Plan, args []string) (status unix.WaitStatus, err error) {
	relay := confine.NewRelay()
	defer relay.Close()
	c := confine.Command{
		Args: args, Env: gitwt.CleanEnv(os.Environ(), "OLDPWD"), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr,
		Started: func(pid int) error {
			err := relay.WatchGroup()
			if err == nil && !plan.Unconfined {
				_, err = call(ctx, a, api.Confined, api.ConfinedRequest{Name: name, PID: pid})
			}
			return err
		},
	}
	err = confine.Run(plan, c, func(cmd *exec.Cmd) (err error) {
		status, err = relay.Wait(cmd.Process)
		return err
	})
	return status, err
}
