package daemon

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/sandbox"
)

// forConfined are the methods that a confined caller may use. Those that change
// a sandbox check that it is the caller's own.
var forConfined = []string{
	api.Get.Name, api.List.Name, api.Diff.Name, api.Log.Name, api.Checkpoints.Name, api.Status.Name,
	api.Hold.Name, api.Merge.Name, api.Checkpoint.Name, api.Restore.Name, api.New.Name, api.Retire.Name,
}

func (s *server) route() {
	s.mux.Before = s.before
	handle(s, api.New, newSandbox)
	handle(s, api.Get, (*sandbox.Manager).Get)
	handle(s, api.List, (*sandbox.Manager).List)
	handle(s, api.Mount, (*sandbox.Manager).Mount)
	handle(s, api.Unmount, (*sandbox.Manager).Unmount)
	handle(s, api.Remove, (*sandbox.Manager).Remove)
	handle(s, api.Retire, (*sandbox.Manager).Retire)
	handle(s, api.Undelete, (*sandbox.Manager).Undelete)
	handle(s, api.Prune, (*sandbox.Manager).Prune)
	handle(s, api.Merge, (*sandbox.Manager).Merge)
	handle(s, api.Check, (*sandbox.Manager).Check)
	handle(s, api.Eject, (*sandbox.Manager).Eject)
	handle(s, api.Hold, (*sandbox.Manager).Hold)
	handle(s, api.Confined, (*sandbox.Manager).Confined)
	handle(s, api.Release, (*sandbox.Manager).Release)
	handle(s, api.View, (*sandbox.Manager).View)
	handle(s, api.Container, (*sandbox.Manager).Container)
	handle(s, api.Fork, (*sandbox.Manager).Fork)
	handle(s, api.Checkpoint, (*sandbox.Manager).Checkpoint)
	handle(s, api.Checkpoints, (*sandbox.Manager).Checkpoints)
	handle(s, api.Restore, (*sandbox.Manager).Restore)
	handle(s, api.Diff, (*sandbox.Manager).Diff)
	handle(s, api.Log, (*sandbox.Manager).Log)
	api.Status.Handle(&s.mux, s.status)
	api.Stop.Handle(&s.mux, s.stop)
	api.Restart.Handle(&s.mux, s.restart)
}

// handle binds a method to the manager, which does not exist yet.
func handle[Request, Result any](s *server, m api.Method[Request, Result], serve func(*sandbox.Manager, *api.Call, Request) (Result, error)) {
	m.Handle(&s.mux, func(call *api.Call, request Request) (Result, error) { return serve(s.manager, call, request) })
}

func newSandbox(m *sandbox.Manager, call *api.Call, request api.NewRequest) (api.Sandbox, error) {
	if call.Confined != 0 {
		return m.NewSibling(call, request)
	}
	return m.New(call, request)
}

func (s *server) before(call *api.Call) error {
	if dir, err := syscall.Getwd(); err == nil && filepath.Dir(dir) != s.commonDir {
		call.Noticef("the repository has moved; mounting its sandboxes again")
		s.leave(stop)
		return api.ErrAgain
	}
	if call.Confined != 0 && !slices.Contains(forConfined, call.Method) {
		return api.Refused.Errorf("%q is closed to an agent under 'wtfs run'; ask its user to do it from outside", call.Method)
	}
	s.manager.Settle(call)
	return nil
}

func (s *server) status(*api.Call, api.None) (api.Daemon, error) {
	return api.Daemon{
		Running: true, PID: os.Getpid(), SupervisorPID: s.link.PID(), Version: s.version,
		Mounts: s.manager.Mounts(), Log: filepath.Join(s.commonDir, api.StateDir, api.LogFile),
	}, nil
}

func (s *server) stop(call *api.Call, request api.StopRequest) (api.Daemon, error) {
	if !request.Force {
		if err := s.manager.CheckUnused(call); err != nil {
			return api.Daemon{}, err
		}
	}
	s.leave(stop)
	return s.status(call, api.None{})
}

func (s *server) restart(call *api.Call, request api.RestartRequest) (api.Daemon, error) {
	if err := s.manager.CheckSettled(); err != nil {
		return api.Daemon{}, err
	}
	s.link.Succeed(request.Executable)
	s.leave(handOver)
	return s.status(call, api.None{})
}
