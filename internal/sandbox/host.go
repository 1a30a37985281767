package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// host answers a sandbox's views.
type host struct{ *sandbox }

// Forbid refuses a process that belongs to another sandbox.
func (h host) Forbid(pid int) string {
	if pid == 0 { // in a pid namespace that we cannot see, so under no run of ours
		return ""
	}
	if id := h.m.ConfinedTo(pid); id != 0 && id != h.id {
		return "the caller runs in " + h.m.describeID(id)
	}
	other := h.m.sandboxAt(proc.Cwd(pid))
	if other == nil || other == h.sandbox || h.record().Agent.HasThread(pid) {
		return ""
	}
	return "the caller works in " + h.m.describeID(other.id)
}

func (m *Manager) describeID(id uint64) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := m.all[id]; s != nil {
		return fmt.Sprintf("sandbox %q", s.record().Name)
	}
	return "a sandbox that is gone"
}

// Refused journals a refusal.
func (h host) Refused(r fs.Refusal) { h.logged(h.addRefusal(r)) }

// GitStarting gives a git command an up-to-date git dir.
func (h host) GitStarting(kind fs.Kind, pid int) {
	switch held := h.record().Hold; {
	case held != nil && kind == held.Kind:
		if g := h.guard.Load(); g != nil {
			h.logged(g.Sync())
			h.publishAfter(pid)
		}
	case held != nil || kind != fs.Public:
		h.logged(h.publish())
		h.viewing.Lock()
		defer h.viewing.Unlock()
		h.logged(h.worktree().RefreshView())
	}
}

// publishAfter covers what no hook reports, such as staging, or a commit made
// with hooks turned off.
func (h host) publishAfter(pid int) {
	if proc.Name(pid) != "git" {
		return
	}
	id, err := proc.Identify(pid)
	if _, already := h.watched.LoadOrStore(pid, true); already {
		return
	}
	go func() {
		if err == nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
			defer cancel()
			id.Wait(ctx)
		}
		h.watched.Delete(pid)
		h.logged(h.publish())
	}()
}

// RefsChanged publishes the agent's refs before its git command returns.
func (h host) RefsChanged() { h.logged(h.publish()) }

// Lost parks a sandbox that somebody has unmounted by hand.
func (h host) Lost(v *fs.View) {
	h.m.chores.start("after an unmount", func() error {
		h.op.Lock()
		defer h.op.Unlock()
		if h.view(v.Kind) != v {
			return nil // it was us
		}
		err := errors.Join(v.Close(), h.forgetView(v.Config))
		if r := h.record(); v.Kind == fs.Public && r.Phase == mounted && r.Hold == nil {
			return errors.Join(err, h.detach(), h.enter(parked))
		}
		return err
	})
}
