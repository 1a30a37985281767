package sandbox

import (
	"cmp"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
)

// An origin is what a new sandbox starts from.
type origin struct {
	settings
	checkout gitwt.Request
	trunk    gitwt.Ref
}

func (m *Manager) originOf(call *api.Call, req api.NewRequest, read readSettings) (o origin, err error) {
	if _, inside := m.Repo.SandboxID(call.GitDir); (inside || call.GitDir == "") && !req.ForAgent {
		return o, api.Refused.Errorf("sandboxes do not nest; run this from the main checkout, or copy this sandbox with 'wtfs fork'")
	}
	gitDir := cmp.Or(call.GitDir, m.Repo.CommonDir)
	o.checkout = gitwt.Request{Context: call, GitDir: gitDir, Top: call.Top, Env: call.Env, Progress: call.Notices}
	if _, inside := m.Repo.SandboxID(gitDir); inside { // its files and settings may be an agent's
		o.checkout.GitDir, o.checkout.Top = m.Repo.CommonDir, m.Repo.Checkout
	}
	if call.Confined != 0 {
		o.checkout.Untrusted, o.checkout.Env, o.checkout.GitDir, o.checkout.Top = true, nil, m.Repo.CommonDir, m.Repo.Checkout
	}
	var g errgroup.Group
	g.Go(func() error { return m.Repo.ReadSettings(&o.checkout) })
	g.Go(func() (err error) {
		o.settings, err = read()
		return err
	})
	g.Go(func() (err error) {
		o.checkout.Commit, err = gitwt.ResolveCommit(gitDir, cmp.Or(req.From, "HEAD"))
		return err
	})
	o.trunk = m.Repo.MainBranch()
	err = g.Wait()
	return o, err
}

// umaskFor keeps what a filter may have decrypted from those users who are let
// into the mounts, and not into the checkout.
func (m *Manager) umaskFor(call *api.Call, o origin) uint32 {
	umask := call.Umask
	if info, err := os.Stat(m.anchor()); err == nil && o.allowOther && o.checkout.Config.MayDecrypt() {
		for _, class := range [...]uint32{0o070, 0o007} {
			if uint32(info.Mode())&class&0o111 == 0 {
				umask |= class
			}
		}
	}
	return umask
}

// usersCheckout returns the checkout that the caller is in, unless its files and
// settings may be an agent's.
func (m *Manager) usersCheckout(call *api.Call) string {
	if _, inside := m.Repo.SandboxID(call.GitDir); inside || call.Confined != 0 {
		return ""
	}
	return call.Top
}
