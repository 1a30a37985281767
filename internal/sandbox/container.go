package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path"
	"strings"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/guard"
)

// Container lends a sandbox to containers, or takes it back.
func (m *Manager) Container(call *api.Call, req api.ContainerRequest) (api.Contained, error) {
	result := api.Contained{Name: req.Name}
	at := cmp.Or(req.At, "/workspace")
	if !path.IsAbs(at) || path.Clean(at) == "/" || strings.ContainsAny(at, " \t\n:,*?[") {
		return result, api.Usage.Errorf("--at takes an absolute path with no space, colon, comma or wildcard, such as /workspace")
	}
	s, err := m.claim(call, req.Name)
	if err != nil {
		return result, err
	}
	defer s.op.Unlock()
	if req.Release {
		return result, s.releaseContainers(req.ReadOnly)
	}
	lend, kind := s.lendToWrite, fs.Container
	if req.ReadOnly {
		lend, kind = s.lendToRead, fs.SharedReadOnly
	}
	if err = lend(true); errors.Is(err, fs.ErrAllowOther) {
		call.Noticef("only a rootless container's default user, who is you, can use these flags: %v", fs.ErrAllowOther)
		err = lend(false)
	}
	if err == nil {
		result.Flags, err = s.containerFlags(kind, path.Clean(at))
	}
	return result, err
}

func (s *sandbox) lendToWrite(allowOther bool) error {
	switch h := s.record().Hold; {
	case h == nil:
		if err := s.mount(); err != nil {
			return err
		}
		return s.beginHold(hold{Kind: fs.Container}, allowOther)
	case h.Kind != fs.Container:
		return s.heldError()
	}
	return nil
}

func (s *sandbox) lendToRead(allowOther bool) error {
	gitDir := s.inRuntime("repo", strings.TrimPrefix(s.worktree().ViewDir(), s.m.Repo.CommonDir))
	_, err := s.mountView(fs.SharedReadOnly, gitDir, allowOther)
	return err
}

// releaseContainers ends their connections too, so that one that is still
// running cannot come back to life under a later hold.
func (s *sandbox) releaseContainers(readersOnly bool) (err error) {
	if v := s.view(fs.SharedReadOnly); v != nil {
		err = s.unmountView(v, true)
	}
	if h := s.record().Hold; !readersOnly && h != nil && h.Kind == fs.Container {
		if v := s.view(fs.Container); v != nil {
			err = errors.Join(err, s.unmountView(v, true))
		}
		err = errors.Join(err, s.endHold())
	}
	return err
}

// sourcesDir has a symlink to each directory that a container mounts. The flags
// pass through a shell's word splitting, and the repository's path may have spaces.
const sourcesDir = "sources"

func (s *sandbox) containerFlags(kind fs.Kind, at string) ([]string, error) {
	repo, empty := s.inRuntime(sourcesDir, "repo"), s.inRuntime(sourcesDir, "empty")
	links := map[string]string{repo: s.m.Repo.CommonDir}
	flags := []string{
		"-v", repo + ":" + s.inRuntime("repo") + ":ro",
		"-v", empty + ":" + s.inRuntime("repo", api.StateDir) + ":ro",
	}
	if kind == fs.Container {
		git := s.inRuntime(sourcesDir, "git")
		links[git] = guard.GitDir(s.dir("guard"))
		flags = append(flags, "-v", git+":"+s.inRuntime("git"), "-v", s.viewPath(kind)+":"+at)
	} else {
		flags = append(flags, "-v", s.viewPath(kind)+":"+at+":ro")
	}
	// The files are the host user's, whoever runs in the container.
	for _, v := range append(s.record().environment(), "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*") {
		flags = append(flags, "-e", v)
	}
	err := os.MkdirAll(empty, 0o755)
	for name, target := range links {
		if have, _ := os.Readlink(name); have != target {
			err = errors.Join(err, os.RemoveAll(name), os.Symlink(target, name))
		}
	}
	return append(flags, "-w", at), err
}
