package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
)

var viewNames = map[fs.Kind]string{fs.Owner: "owner", fs.Container: "container", fs.ReadOnly: "view", fs.SharedReadOnly: "container-view"}

func (s *sandbox) viewPath(kind fs.Kind) string {
	if kind == fs.Public {
		return s.record().Path
	}
	return s.inRuntime(viewNames[kind])
}

// mountView returns the view of a kind, mounting it unless it is there with the same git dir.
func (s *sandbox) mountView(kind fs.Kind, gitDir string, allowOther bool) (*fs.View, error) {
	if v := s.view(kind); v != nil {
		if have, _ := s.record().view(kind); have.GitDir == gitDir || kind == fs.Public {
			return v, nil
		}
		if err := s.unmountView(v, true); err != nil {
			return nil, err
		}
	}
	f, err := s.open()
	if err != nil {
		return nil, err
	}
	want := view{fs.Config{Kind: kind, Path: s.viewPath(kind), AllowOther: allowOther, Source: s.m.Repo.CommonDir, Nonce: rand.Uint64()}, gitDir}
	point, err := s.m.makeMountPoint(want.Path, kind)
	if err != nil {
		return nil, err
	}
	defer point.Close()
	if err := s.update(func(r *record) { r.Views = append(r.viewsBut(kind), want) }); err != nil {
		return nil, errors.Join(err, s.forgetView(want.Config))
	}
	v, err := f.views.Mount(want.Config, gitDir)
	if err != nil {
		return nil, errors.Join(err, s.forgetView(want.Config))
	}
	if s.m.noteMounted(want.Path, s); kind == fs.Public {
		s.m.showToAgents(want.Path)
	}
	// If the mount is ever gone without us, as after a reboot, writes must not
	// land in the directory beneath. fusermount3 needed it writable until now.
	return v, point.Chmod(0o500)
}

func (r *record) viewsBut(kind fs.Kind) []view {
	return without(r.Views, func(v view) bool { return v.Kind == kind })
}

func (s *sandbox) unmountView(v *fs.View, force bool) error {
	if err := v.Unmount(force); err != nil {
		return err
	}
	return s.forgetView(v.Config)
}

// forgetView clears up after a view that is no longer mounted.
func (s *sandbox) forgetView(c fs.Config) error {
	s.m.noteMounted(c.Path, nil)
	top := filepath.Dir(filepath.Dir(c.Path))
	if c.Kind == fs.Public {
		if top = rootOf(s.record()); top == s.m.anchor()+".wtfs" {
			top = filepath.Dir(top) // the default root is ours to remove
		}
	}
	if s.view(fs.Container) == nil && s.view(fs.SharedReadOnly) == nil {
		_ = os.RemoveAll(s.inRuntime(sourcesDir)) // only symlinks
	}
	s.m.removeMountPoint(c.Path, top)
	defer s.m.Unmounted()
	return s.update(func(r *record) { r.Views = r.viewsBut(c.Kind) })
}

func (s *sandbox) mountPublic(set settings) error {
	v, err := s.mountView(fs.Public, s.publicGitDir(), set.allowOther)
	if errors.Is(err, fs.ErrAllowOther) {
		return fmt.Errorf("wtfs.allowOther is set, but %w", fs.ErrAllowOther)
	}
	if err == nil {
		v.SetGitDir(s.publicGitDir())
	}
	return err
}

func (s *sandbox) publicGitDir() string {
	if s.record().Hold != nil {
		return s.worktree().ViewDir()
	}
	return s.worktree().Admin
}

// mount makes a live sandbox mounted.
func (s *sandbox) mount() error {
	if s.view(fs.Public) != nil {
		return nil
	}
	set, err := s.m.settings()
	if err != nil {
		return err
	}
	f, err := s.open()
	if err != nil {
		return err
	}
	// The saved status goes first: once there is a mount, the files can change.
	if err := errors.Join(f.views.ReleaseOrphans(), s.worktree().Lock(), s.update(func(r *record) { r.Status = nil })); err != nil {
		return err
	}
	if err := s.mountPublic(set); err != nil {
		return err
	}
	return s.enter(mounted)
}

// detach unmounts all of the sandbox's views, in use or not, and leaves its
// phase alone. A hold ends with them.
func (s *sandbox) detach() error {
	f := s.files.Load()
	if f == nil {
		return nil
	}
	for _, recorded := range slices.Backward(s.record().Views) {
		if v := f.views.View(recorded.Kind); v != nil {
			if err := s.unmountView(v, true); err != nil {
				return err
			}
		}
	}
	f.tree.Shrink()
	return errors.Join(s.endHold(), s.update(func(r *record) { r.Active = s.lastActive() }))
}

// View opens or closes a sandbox's read-only view.
func (m *Manager) View(call *api.Call, req api.ViewRequest) (api.Viewed, error) {
	s, err := m.claim(call, req.Name)
	if err != nil {
		return api.Viewed{}, err
	}
	defer s.op.Unlock()
	if req.Close {
		if v := s.view(fs.ReadOnly); v != nil {
			err = s.unmountView(v, true) // a reader has nothing to lose
		}
		return api.Viewed{Name: req.Name}, err
	}
	v, err := s.mountView(fs.ReadOnly, s.worktree().ViewDir(), false)
	if err != nil {
		return api.Viewed{}, err
	}
	return api.Viewed{Name: req.Name, Path: v.Path}, nil
}

// withFiles runs use with the sandbox's files mounted somewhere. It needs op.
func (s *sandbox) withFiles(use func(top string) error) error {
	for _, kind := range [...]fs.Kind{fs.Public, fs.Owner, fs.ReadOnly} {
		if v := s.view(kind); v != nil {
			return use(v.Path)
		}
	}
	v, err := s.mountView(fs.ReadOnly, s.worktree().ViewDir(), false)
	if err != nil {
		return err
	}
	return errors.Join(use(v.Path), s.unmountView(v, true))
}

// readFiles is withFiles for a caller without op. It does not wait for a change
// in progress if the sandbox is mounted.
func (s *sandbox) readFiles(use func(top string) error) error {
	if v := s.view(fs.Public); v != nil {
		return use(v.Path)
	}
	s.op.Lock()
	defer s.op.Unlock()
	if r := s.record(); !r.live() {
		return s.m.noSandbox(r.Name)
	}
	return s.withFiles(use)
}
