// Package confine runs a command in a user and a mount namespace, as the same
// user, where the only part of the repository that it can write is its sandbox.
package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A Plan says how the confined command sees the world. All paths are the host's.
type Plan struct {
	// Unconfined runs the command with no namespaces. Only Dir and Env apply.
	Unconfined bool

	Dir string   // where the command starts
	Env []string // added to its environment

	ReadOnly []string // with every mount below them
	Roots    []string // read-only too, but the sandboxes in them judge for themselves

	View string   // the sandbox, for its owner
	At   []string // where it appears

	CommonDir string
	StateDir  string // hidden behind Door
	Door      string // a directory with nothing but the sandbox's own control socket

	// Runtime is hidden, since it has every owner's view. Below it, Inside gets
	// PrivateGit as "git" and the common dir as "repo".
	Runtime, Inside, PrivateGit string
	DoorInGit                   string // where Door appears in "git"
}

// A mounter stops at its first error.
type mounter struct{ err error }

func (m *mounter) do(what, path string, step func() error) {
	if m.err != nil {
		return
	}
	if err := step(); err != nil {
		m.err = fmt.Errorf("%s %s: %w", what, path, err)
	}
}

type access int

const (
	writable    access = iota
	topReadOnly        // the mounts below stay as they are
	allReadOnly
)

// clone returns a detached copy of what is at path now, whatever covers it later.
func (m *mounter) clone(path string, a access) (tree int) {
	m.do("clone", path, func() (err error) {
		tree, err = unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil || a == writable {
			return err
		}
		flags := uint(unix.AT_EMPTY_PATH)
		if a == allReadOnly {
			flags |= unix.AT_RECURSIVE
		}
		return unix.MountSetattr(tree, "", flags, &readOnlyAttr)
	})
	return tree
}

func (m *mounter) attach(tree int, path string) {
	m.do("mount at", path, func() error {
		defer unix.Close(tree)
		return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

func existing(paths []string) []string {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
	slices.Sort(paths) // outermost first
	return slices.Compact(paths)
}

// mount carries out p in the calling thread's mount namespace.
func (p *Plan) mount() error {
	m := new(mounter)
	// Mounts made later still arrive, and ours do not leave.
	m.do("detach", "/", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") })

	readOnly, roots := existing(append(p.ReadOnly, p.CommonDir)), existing(p.Roots)
	git, door := m.clone(p.PrivateGit, writable), m.clone(p.Door, allReadOnly)
	var views, rootTrees []int
	for range p.At {
		views = append(views, m.clone(p.View, writable))
	}
	for _, root := range roots {
		rootTrees = append(rootTrees, m.clone(root, topReadOnly))
	}

	for _, dir := range renamable(slices.Concat(readOnly, roots)) {
		m.attach(m.clone(dir, writable), dir)
	}
	m.attach(m.clone(p.Door, allReadOnly), p.StateDir)
	for _, dir := range readOnly {
		m.attach(m.clone(dir, allReadOnly), dir)
	}
	for i, root := range roots {
		m.attach(rootTrees[i], root)
	}

	repo := m.clone(p.CommonDir, allReadOnly)
	m.do("hide", p.Runtime, func() error {
		return errors.Join(
			unix.Mount("wtfs", p.Runtime, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700,size=64k"),
			os.MkdirAll(p.Inside+"/git", 0o700), os.MkdirAll(p.Inside+"/repo", 0o700))
	})
	m.attach(git, p.Inside+"/git")
	m.attach(door, filepath.Join(p.Inside, "git", p.DoorInGit))
	m.attach(repo, p.Inside+"/repo")
	for i, at := range p.At {
		if strings.HasPrefix(at, p.Inside+"/") {
			m.do("make", at, func() error { return os.Mkdir(at, 0o700) })
		}
		m.attach(views[i], at)
	}
	return m.err
}

// renamable returns, outermost first, the ancestors of paths that the user could
// rename, and so move a checkout away. A mount point cannot be renamed.
func renamable(paths []string) (dirs []string) {
	for _, path := range paths {
		for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
			if !slices.Contains(paths, dir) && mayRename(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func mayRename(dir string) bool {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return false
	}
	return unix.Access(filepath.Dir(dir), unix.W_OK) == nil
}
