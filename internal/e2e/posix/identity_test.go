package posix_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/rig"
	"github.com/wtfs-dev/wtfs/overlay"
)

// describeAll prints all that stat and getxattr say of everything but .git.
const describeAll = `find . ! -name .git -printf '%p %i %M %n %U:%G %s %b %A@ %T@ %C@ %l\n' | sort; getfattr -Rhd .`

func TestBaseFilesAreDatedJustBeforeTheSandbox(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	before := time.Now()
	top := r.Sandbox("s")
	index, err := os.Stat(r.Git(top, "rev-parse", "--git-path", "index"))
	rig.Must(t, err)
	for _, name := range []string{"README", "src", "src/lib/c.c"} {
		mtime := time.Unix(0, new(lstat(t, top+"/"+name).Mtim).Nano())
		if mtime.Before(before.Add(-3*time.Second)) || mtime.Unix() >= index.ModTime().Unix() {
			t.Errorf("%s is dated %v; the sandbox was asked for at %v, and its index is dated %v", name, mtime, before, index.ModTime())
		}
	}
}

func TestInodeNumbersAndTimesLast(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("s")
	written, moved := lstat(t, top+"/README"), lstat(t, top+"/src/a.c")
	r.Sh(top, `echo more >>README; mv src source; chmod 600 source/a.c; ln source/a.c twin; setfattr -n user.a -v 1 twin
		mkdir new; mkfifo new/fifo; ln -s fifo new/link; touch -d @-5.123456789 new/old; truncate -s 1G new/sparse; rm source/b.c`)
	rig.Equal(t, "inode number after a copy-up", lstat(t, top+"/README").Ino, written.Ino)
	rig.Equal(t, "atime after a copy-up", lstat(t, top+"/README").Atim, written.Atim)
	rig.Equal(t, "inode number after a move", lstat(t, top+"/twin").Ino, moved.Ino)
	rig.Equal(t, "mtime after a move", lstat(t, top+"/twin").Mtim, moved.Mtim)

	want := r.Sh(top, describeAll)
	rig.Equal(t, "in the owner's view", r.WTFS("run", "s", "--", "sh", "-ec", describeAll), want)
	rig.Equal(t, "in a read-only view", r.Sh(r.WTFS("view", "s"), describeAll), want)
	rig.Equal(t, "in a fork", r.Sh(r.WTFS("fork", "s", "copy"), describeAll), want)
	remount(r)
	rig.Equal(t, "after a remount", r.Sh(top, describeAll), want)
	r.KillDaemon()
	rig.Equal(t, "after a kill", r.Sh(r.WTFS("mount", "s"), describeAll), want)
}

// The kernel keeps a removed directory dead for as long as anybody has it open.
func TestRestoredDirectoryLivesWhileTheRemovedOneIsOpen(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("s")
	r.WTFS("checkpoint", "s", "whole")
	open(t, top+"/src/lib", os.O_RDONLY)
	open(t, top+"/src", os.O_RDONLY)
	r.Sh(top, "rm -r src/*; mkdir empty; mv -T empty src")
	r.WTFS("restore", "s", "whole")
	rig.Equal(t, "files", r.Sh(top, "touch src/lib/new; find src -type f | sort"), "src/a.c\nsrc/b.c\nsrc/lib/c.c\nsrc/lib/new")

	restored := open(t, top+"/src/lib", os.O_RDONLY)
	r.WTFS("daemon", "restart")
	r.Sh(top, "touch src/listed-again; ls -l src")
	names, err := restored.Readdirnames(0)
	rig.Must(t, err)
	rig.Equal(t, "names after a restart", strings.Join(names, " "), "c.c new")
}

func TestRestoredFilesAreDatedNow(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	top := r.Sandbox("s")
	r.WTFS("checkpoint", "s", "start")
	r.Sh(top, "echo saved >new; mv new README; rm -r src/lib; echo edited >src/a.c")
	remount(r) // frees what was removed
	rig.Write(t, r.Base+"/output", "")
	time.Sleep(11 * time.Millisecond)
	r.WTFS("restore", "s", "start")
	rig.Equal(t, "newer than the output", r.Sh(top, "find . -type f -newer "+r.Base+"/output | sort"), "./README\n./src/a.c\n./src/lib/c.c")
}

func TestLimits(t *testing.T) {
	cases{
		"Links": func(t *testing.T, dir string) {
			for i := 1; i < overlay.MaxLinks; i++ {
				rig.Must(t, os.Link(dir+"/file", dir+"/"+strings.Repeat("0", 1+i/250)+strings.Repeat("1", 1+i%250)))
			}
			wantErrno(t, "one link more", os.Link(dir+"/file", dir+"/more"), unix.EMLINK)
		},
		"Xattrs": func(t *testing.T, dir string) {
			value := make([]byte, overlay.MaxXattrBytes/2)
			rig.Must(t, unix.Setxattr(dir+"/file", "user.a", value, 0))
			wantErrno(t, "past the limit", unix.Setxattr(dir+"/file", "user.b", value, 0), unix.ENOSPC)
			_, err := unix.Getxattr(dir+"/file", "system.posix_acl_access", value)
			wantErrno(t, "an ACL", err, unix.EOPNOTSUPP)
		},
		"GitFile": func(t *testing.T, dir string) {
			want := rig.Read(t, ".git")
			wantErrno(t, "write", os.WriteFile(".git", nil, 0o666), unix.EPERM)
			wantErrno(t, "remove", unix.Unlink(".git"), unix.EPERM)
			wantErrno(t, "move", os.Rename(".git", dir+"/moved"), unix.EPERM)
			wantErrno(t, "replace", os.Rename(dir+"/file", ".git"), unix.EPERM)
			wantText(t, ".git", want)
		},
		"ReservedNames": func(t *testing.T, dir string) {
			wantErrno(t, "create", os.WriteFile(fs.RefsFile, nil, 0o666), unix.EPERM)
			wantErrno(t, "link", os.Link(dir+"/file", fs.RefsFile), unix.EPERM)
			for _, name := range []string{fs.RefsFile, fs.MonitorFile + "x"} {
				wantErrno(t, "move to "+name, os.Rename(dir+"/file", name), unix.EPERM)
			}
			rig.Must(t, os.Rename(dir+"/file", ".wtfs:mine"))
			wantText(t, ".wtfs:mine", baseFiles["file"])
		},
	}.run(t, public, owner)
}
