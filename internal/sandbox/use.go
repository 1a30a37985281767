package sandbox

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// inUse returns why the sandbox must not be reclaimed, or "".
func (s *sandbox) inUse(cwds map[int]string) string {
	r := s.record()
	if r.Hold != nil {
		return "held by " + r.Hold.describe()
	}
	if r.Agent.Alive() {
		return "its agent, " + proc.Describe(r.Agent.PID) + ", is running"
	}
	if s.view(fs.SharedReadOnly) != nil {
		return "a container may be reading it"
	}
	for pid, dir := range cwds {
		if s.m.sandboxAt(dir) == s {
			return proc.Describe(pid) + " is working in it"
		}
	}
	return ""
}

// checkUnused refuses if a process would lose the sandbox from under it. The
// caller and the shells above it may have it as their working directory: they
// are the ones who ask. Readers in a read-only view have nothing to lose.
func (s *sandbox) checkUnused(call *api.Call) error {
	r := s.record()
	if r.Hold != nil {
		return s.heldError()
	}
	if s.view(fs.Public) == nil {
		return nil
	}
	asking := proc.Lineage(call.PID)
	for pid, dir := range proc.Cwds() {
		if proc.Within(dir, r.Path) && !slices.Contains(asking, pid) {
			return busyError(r, pid, "is working in it")
		}
	}
	for _, use := range proc.Uses(r.Path) {
		if use.Writes || !slices.Contains(asking, use.PID) {
			return busyError(r, use.PID, "has "+use.Path+" open")
		}
	}
	return nil
}

// A forcibleError is a refusal that --force overrides, where a command has that flag.
type forcibleError struct{ error }

func (e forcibleError) Unwrap() error { return e.error }

func forciblef(format string, args ...any) error {
	return forcibleError{api.Refused.Errorf(format, args...)}
}

// suggestForce is for the commands that have the flag.
func suggestForce(err error) error {
	if errors.As(err, new(forcibleError)) {
		return fmt.Errorf("%w, or pass --force", err)
	}
	return err
}

func busyError(r *record, pid int, doing string) error {
	return forciblef("sandbox %q is in use: %s %s; end that", r.Name, proc.Describe(pid), doing)
}

// vacate unmounts the sandbox, unless it is in use and force is not set.
func (s *sandbox) vacate(call *api.Call, force bool) error {
	if s.record().Hold != nil && !force {
		return s.heldError()
	}
	if r := s.record(); !force && r.Agent.Alive() && !slices.Contains(proc.Lineage(call.PID), r.Agent.PID) {
		return busyError(r, r.Agent.PID, "asked for it through a hook, and is running")
	}
	// The kernel knows at once whether the public view is busy. /proc says by whom.
	if v := s.view(fs.Public); v != nil && !force {
		err := s.unmountView(v, false)
		if errors.Is(err, fs.ErrBusy) {
			err = s.checkUnused(call)
		}
		if err != nil {
			return err
		}
	}
	return s.detach()
}

// CheckUnused refuses if stopping the daemon would pull a sandbox from under somebody.
func (m *Manager) CheckUnused(call *api.Call) error { return suggestForce(m.checkUnused(call)) }

func (m *Manager) checkUnused(call *api.Call) error {
	if err := m.CheckSettled(); err != nil {
		return err
	}
	cwds, asking := proc.Cwds(), proc.Lineage(call.PID)
	for pid, dir := range cwds {
		if s := m.sandboxAt(dir); s != nil && !slices.Contains(asking, pid) && s.record().Hold == nil {
			return busyError(s.record(), pid, "is working in it")
		}
	}
	for _, s := range m.inPhase(mounted) {
		if s.record().Hold != nil {
			return s.heldError()
		}
		if err := s.checkNoWriters(); err != nil {
			return err
		}
	}
	return nil
}

// CheckSettled refuses while the daemon is running a setup or a gate, which would end with it.
func (m *Manager) CheckSettled() error {
	for _, s := range m.inPhase(creating, scratch) {
		if s.record().Hold != nil {
			return forciblef("a setup or a merge is running for sandbox %q; try again when it has ended", s.record().Name)
		}
	}
	return nil
}

func (s *sandbox) checkNoWriters() error {
	v := s.view(fs.Public)
	if v == nil || !v.MayBeOpenForWriting() {
		return nil
	}
	for _, use := range proc.Uses(v.Path) {
		if use.Writes && s.m.ConfinedTo(use.PID) == 0 {
			return forciblef("%s has %s open for writing; let it finish, or end it", proc.Describe(use.PID), use.Path)
		}
	}
	return nil
}
