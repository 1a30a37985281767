package sandbox

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/confine"
)

// A task is a command that the daemon runs in a sandbox for a caller, confined
// and with the caller's environment. The daemon runs it, not the caller, who
// could otherwise report that a gate had passed.
type task struct {
	args    []string
	input   string
	output  io.Writer // standard output and error; the caller's standard error if nil
	inPlace bool
}

// withTaskHold holds the sandbox while use runs tasks in it.
func (s *sandbox) withTaskHold(set settings, use func() error) error {
	if err := s.beginHold(hold{Kind: fs.Owner, Unconfined: !set.confine}, set.allowOther); err != nil {
		return err
	}
	return errors.Join(use(), s.endHold())
}

// runTask kills the task, and all that it has started, if the caller goes away.
func (s *sandbox) runTask(call *api.Call, t task) error {
	plan := s.plan(t.inPlace)
	if t.output == nil {
		t.output = call.Notices
	}
	c := confine.Command{
		Args: t.args, Env: gitwt.CleanEnv(call.Env, "OLDPWD"), Stdout: t.output, Stderr: t.output, OwnGroup: true,
		Started: func(pid int) error {
			if plan.Unconfined {
				return nil
			}
			return s.m.confine(pid, s.id)
		},
	}
	if t.input != "" {
		c.Stdin = strings.NewReader(t.input)
	}
	return confine.Run(plan, c, func(cmd *exec.Cmd) error {
		kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		defer context.AfterFunc(call, kill)()
		err := cmd.Wait()
		if s.record().Phase == scratch {
			kill() // its files are about to go
		}
		if errors.Is(err, exec.ErrWaitDelay) {
			return nil // it left something running, with its output
		}
		return err
	})
}
