// Package plain makes an ordinary git worktree out of a sandbox.
//
// The copy is put together beside the sandbox's path, with an admin dir of its
// own, and one rename puts it in place. Until then the sandbox is untouched, and
// from then on the copy is whole, so a kill or a full disk loses nothing.
package plain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// A Worktree is the copy of a sandbox, made or not.
type Worktree struct {
	copy, sandbox gitwt.Worktree
	staging       string
}

// For returns the copy of a sandbox. The key is one that no other sandbox has
// had, even before an earlier ejection from the same repository.
func For(sandbox gitwt.Worktree, key string) Worktree {
	w := Worktree{copy: sandbox, sandbox: sandbox, staging: filepath.Join(filepath.Dir(sandbox.Top), ".ejecting-"+key)}
	w.copy.Admin = sandbox.Repo.Path("worktrees", "ejected-"+key)
	return w
}

// InPlace reports whether the copy has taken the sandbox's path.
func (w Worktree) InPlace() bool {
	pointer, _ := os.ReadFile(filepath.Join(w.copy.Top, ".git"))
	return string(pointer) == "gitdir: "+w.copy.Admin+"\n"
}

// Make copies the sandbox, whose files are mounted at view and not at its path,
// and puts the copy there. Scratch is a spare name on the repository's disk.
func (w Worktree) Make(ctx context.Context, view, scratch string) error {
	discard := func() error { return RemoveAll(w.staging, scratch, w.copy.Admin) }
	err := discard() // of an attempt that was killed
	if err == nil {
		err = w.stage(ctx, view, scratch)
	}
	if err == nil {
		err = os.Rename(w.staging, w.copy.Top)
	}
	if err != nil {
		return errors.Join(err, discard())
	}
	return nil
}

func (w Worktree) stage(ctx context.Context, view, scratch string) error {
	if err := os.MkdirAll(w.staging, 0o777); err != nil {
		return err
	}
	if err := errors.Join(copyAll(ctx, view, w.staging), copyAll(ctx, w.sandbox.Admin, scratch)); err != nil {
		return err
	}
	views, _ := filepath.Rel(w.sandbox.Admin, filepath.Dir(w.sandbox.ViewDir())) // both are absolute
	if err := errors.Join(RemoveAll(filepath.Join(scratch, views), filepath.Join(scratch, "index.lock")), w.repoint()); err != nil {
		return err
	}
	if err := os.Rename(scratch, w.copy.Admin); err != nil {
		return err
	}
	// What the index remembers from the monitor is about a mount that has gone.
	if err := w.copy.In(w.staging).Run("update-index", "--no-fsmonitor", "--no-untracked-cache"); err != nil {
		return err
	}
	return errors.Join(w.copy.OwnSubmodules(), Sync(w.staging), Sync(w.copy.Admin))
}

// copyAll has cp do it, which keeps modes, owners, times, hard links, holes,
// extended attributes and special files.
func copyAll(ctx context.Context, from, to string) error {
	runtime.LockOSThread() // the parent-death signal comes when this thread ends
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, "cp", "-a", "-T", "--", from, to)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.CombinedOutput()
	if first, _, _ := bytes.Cut(out, []byte("\n")); err != nil {
		return fmt.Errorf("%s (%w)", bytes.ReplaceAll(first, []byte(from+"/"), nil), err)
	}
	return nil
}

// repoint makes the copy's .git file, and those of its submodules, name its own admin dir.
func (w Worktree) repoint() error {
	from, to := "/worktrees/"+filepath.Base(w.sandbox.Admin)+"/", "/worktrees/"+filepath.Base(w.copy.Admin)+"/"
	replacer := strings.NewReplacer(w.sandbox.ViewDir(), w.copy.Admin, from, to) // git writes relative paths too
	return filepath.WalkDir(w.staging, func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.Name() != ".git" || !e.Type().IsRegular() {
			return err
		}
		old, err := os.ReadFile(name)
		if pointer := replacer.Replace(string(old)); err == nil && pointer != string(old) {
			return errors.Join(os.Chmod(name, 0o644), os.WriteFile(name, []byte(pointer), 0o644))
		}
		return err
	})
}

// Settle makes the place of the copy durable, and drops the lock that it had
// from the sandbox, unless that is the user's. It can be repeated.
func (w Worktree) Settle() error {
	if err := Sync(w.copy.Top); err != nil || w.copy.LockedByUser() {
		return err
	}
	return os.RemoveAll(filepath.Join(w.copy.Admin, "locked"))
}

// Stash pushes those of some stash commits that it lacks onto the repository's stash.
func Stash(repo *gitwt.Repo, entries []gitwt.OID) error {
	have, err := repo.Output("rev-list", "--ignore-missing", "--walk-reflogs", "refs/stash", "--")
	if err != nil {
		return err
	}
	for _, id := range entries {
		if strings.Contains(have, string(id)) {
			continue
		}
		subject, err := repo.Line("rev-list", "--no-commit-header", "--format=%s", "-1", string(id), "--")
		if err != nil {
			return err
		}
		if err := repo.Run("update-ref", "--create-reflog", "-m", subject, "refs/stash", string(id)); err != nil {
			return err
		}
	}
	return nil
}

// Sync makes everything durable on the disk that dir is on.
func Sync(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
}

// RemoveAll deletes trees, even with read-only directories in them.
func RemoveAll(tops ...string) (err error) {
	for _, top := range tops {
		if os.RemoveAll(top) == nil {
			continue
		}
		_ = filepath.WalkDir(top, func(name string, e fs.DirEntry, err error) error {
			if err == nil && e.IsDir() {
				_ = os.Chmod(name, 0o700) // or the removal says what is in the way
			}
			return nil
		})
		err = errors.Join(err, os.RemoveAll(top))
	}
	return err
}
