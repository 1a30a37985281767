package posix_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestFiles(t *testing.T) {
	cases{
		"UnlinkedOpenFiles": unlinkedOpenFiles,
		"SharedMapping":     sharedMapping,
		"Locks":             locks,
		"OpenFlags":         openFlags,
		"ConcurrentAppends": concurrentAppends,
		"Fallocate":         fallocate,
		"Holes":             holes,
		"Tmpfile":           tmpfile,
		"Execute":           execute,
		"Statfs":            statfs,
	}.run(t, disk, public, owner)
}

func writeAt(t *testing.T, f *os.File, text string, off int64) {
	t.Helper()
	_, err := f.WriteAt([]byte(text), off)
	rig.Must(t, err)
}

// dropPages makes the next read of f reach the filesystem.
func dropPages(t testing.TB, f *os.File) {
	t.Helper()
	rig.Must(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

func unlinkedOpenFiles(t *testing.T, dir string) {
	rig.Write(t, dir+"/new", "in a layer\n")
	for name, remove := range map[string]func(string) error{
		"file":  os.Remove,
		"new":   os.Remove,
		"other": func(name string) error { return os.Rename(dir+"/dir/a", name) },
	} {
		want, f := "X"+rig.Read(t, dir+"/"+name)[1:], open(t, dir+"/"+name, os.O_RDWR)
		rig.Must(t, remove(dir+"/"+name))
		writeAt(t, f, "X", 0)
		rig.Must(t, errors.Join(f.Chmod(0o600), f.Sync()))
		dropPages(t, f)
		rig.Equal(t, name, readAll(t, f), want)
		var st unix.Stat_t
		rig.Must(t, unix.Fstat(int(f.Fd()), &st))
		rig.Equal(t, "links of "+name, st.Nlink, 0)
	}
	wantNames(t, dir, "dir dir2 link other")
	wantText(t, dir+"/other", "a\n")
}

func sharedMapping(t *testing.T, dir string) {
	f := open(t, dir+"/file", os.O_RDWR)
	memory, err := unix.Mmap(int(f.Fd()), 0, len(baseFiles["file"]), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	rig.Must(t, err)
	copy(memory, "FROM")
	rig.Equal(t, "read by another process", sh(t, dir, "cat file"), "FROM the base")
	sh(t, dir, "printf THE | dd of=file bs=1 seek=5 conv=notrunc")
	rig.Equal(t, "the mapping", string(memory), "FROM THE base\n")
	copy(memory[9:], "case")
	rig.Must(t, errors.Join(unix.Msync(memory, unix.MS_SYNC), unix.Munmap(memory)))
	dropPages(t, f)
	wantText(t, dir+"/file", "FROM THE case\n")
}

// Locks belong to the file, so they hold across its copy-up and its rename.
func locks(t *testing.T, dir string) {
	first := open(t, dir+"/file", os.O_RDWR)
	lock := func(f *os.File, start int64) error {
		return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: 4})
	}
	rig.Must(t, errors.Join(unix.Flock(int(first.Fd()), unix.LOCK_EX), lock(first, 0)))
	writeAt(t, first, "copied up", 0)
	rig.Must(t, os.Rename(dir+"/file", dir+"/moved"))

	second := open(t, dir+"/moved", os.O_RDWR)
	wantErrno(t, "a range that overlaps", lock(second, 3), unix.EAGAIN)
	rig.Must(t, lock(second, 4))
	const try = "flock -n moved echo free || echo taken"
	rig.Equal(t, "flock in another process", sh(t, dir, try), "taken")
	rig.Must(t, first.Close())
	rig.Equal(t, "flock after the close", sh(t, dir, try), "free")
	rig.Must(t, lock(second, 0))
}

func openFlags(t *testing.T, dir string) {
	open(t, dir+"/file", os.O_WRONLY|os.O_TRUNC)
	wantText(t, dir+"/file", "")
	_, err := open(t, dir+"/other", os.O_WRONLY|os.O_APPEND|os.O_SYNC).WriteString("more")
	rig.Must(t, err)
	wantText(t, dir+"/other", baseFiles["other"]+"more")
	for _, c := range []struct {
		name  string
		flags int
		want  unix.Errno
	}{
		{"dir/a", unix.O_CREAT | unix.O_EXCL, unix.EEXIST}, {"link", unix.O_NOFOLLOW, unix.ELOOP},
		{"dir", unix.O_WRONLY, unix.EISDIR}, {"file", unix.O_DIRECTORY, unix.ENOTDIR},
	} {
		_, err := unix.Open(dir+"/"+c.name, c.flags, 0o666)
		wantErrno(t, "open "+c.name, err, c.want)
	}
}

func concurrentAppends(t *testing.T, dir string) {
	const writers, lines = 4, 100
	var group sync.WaitGroup
	for w := range writers {
		f := open(t, dir+"/file", os.O_WRONLY|os.O_APPEND)
		group.Go(func() {
			for range lines {
				if _, err := fmt.Fprintln(f, "writer", w); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	f := open(t, dir+"/file", os.O_RDONLY)
	dropPages(t, f)
	for w := range writers {
		rig.Equal(t, "lines", strings.Count(readAll(t, f), fmt.Sprintln("writer", w)), lines)
	}
}

func fallocate(t *testing.T, dir string) {
	f := open(t, dir+"/file", os.O_RDWR)
	for _, step := range []struct {
		mode        uint32
		off, length int64
		want        string
	}{
		{unix.FALLOC_FL_KEEP_SIZE, 0, 1 << 16, "from the base\n"},
		{0, 10, 6, "from the base\n\x00\x00"},
		{unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE, 1, 2, "f\x00\x00m the base\n\x00\x00"},
		{unix.FALLOC_FL_ZERO_RANGE, 13, 4, "f\x00\x00m the base\x00\x00\x00\x00"},
	} {
		rig.Must(t, unix.Fallocate(int(f.Fd()), step.mode, step.off, step.length))
		dropPages(t, f)
		rig.Equal(t, fmt.Sprint("after mode ", step.mode), readAll(t, f), step.want)
	}
}

func holes(t *testing.T, dir string) {
	const far = 1 << 40
	f := open(t, dir+"/file", os.O_RDWR)
	writeAt(t, f, "end", far)
	rig.Equal(t, "size", lstat(t, dir+"/file").Size, far+3)
	hole, err := f.Seek(0, unix.SEEK_HOLE)
	rig.Must(t, err)
	data, err := f.Seek(hole, unix.SEEK_DATA)
	rig.Must(t, err)
	rig.Equal(t, "where the data resumes", data, far)
	// cp looks for holes only in a file with fewer blocks than its size needs.
	if blocks := lstat(t, dir+"/file").Blocks; blocks > 2048 {
		t.Errorf("got %d blocks for two short runs of data", blocks)
	}
	rig.Must(t, f.Truncate(4))
	rig.Must(t, f.Truncate(6))
	dropPages(t, f)
	wantText(t, dir+"/file", "from\x00\x00")
}

func tmpfile(t *testing.T, dir string) {
	f := open(t, dir+"/dir", os.O_RDWR|unix.O_TMPFILE)
	writeAt(t, f, "nameless", 0)
	wantNames(t, dir+"/dir", "a sub")
	rig.Must(t, unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.AT_FDCWD, dir+"/named", unix.AT_SYMLINK_FOLLOW))
	dropPages(t, f)
	rig.Must(t, f.Close())
	rig.Equal(t, "links", lstat(t, dir+"/named").Nlink, 1)
	wantText(t, dir+"/named", "nameless")
}

func execute(t *testing.T, dir string) {
	rig.Equal(t, "output", sh(t, dir, `cp /bin/sh shell; ./shell -c 'rm shell; echo ran'`), "ran")
}

func statfs(t *testing.T, dir string) {
	var got, backing unix.Statfs_t
	rig.Must(t, errors.Join(unix.Statfs(dir, &got), unix.Statfs(os.Getenv("HOME"), &backing)))
	rig.Equal(t, "longest name", got.Namelen, 255)
	rig.Equal(t, "size", got.Blocks*uint64(got.Frsize), backing.Blocks*uint64(backing.Frsize))
	rig.Equal(t, "on FUSE", got.Type == unix.FUSE_SUPER_MAGIC, here != disk)
	if got.Bavail == 0 || got.Bavail > got.Bfree || got.Bfree > got.Blocks {
		t.Errorf("got %d blocks, %d free and %d available", got.Blocks, got.Bfree, got.Bavail)
	}
}

func TestAttributes(t *testing.T) {
	cases{
		"Modes":           modes,
		"Owners":          owners,
		"SetIDIsDropped":  setIDIsDropped,
		"NanosecondTimes": nanosecondTimes,
		"TimesMove":       timesMove,
		"Xattrs":          xattrs,
	}.run(t, disk, public, owner)
}

func wantMode(t *testing.T, name string, want uint32) {
	t.Helper()
	if got := lstat(t, name).Mode & 0o7777; got != want {
		t.Errorf("mode of %s: got %o, want %o", name, got, want)
	}
}

func modes(t *testing.T, dir string) {
	wantMode(t, dir+"/file", 0o644)
	sh(t, dir, "chmod 7751 file; chmod 2775 dir; chmod 0 other; umask 027; touch dir/new; mkdir dir/made")
	for name, want := range map[string]uint32{"file": 0o7751, "dir/new": 0o640, "dir/made": 0o2750, "other": 0} {
		wantMode(t, dir+"/"+name, want)
	}
	if os.Getuid() != 0 {
		_, err := os.ReadFile(dir + "/other")
		wantErrno(t, "read without permission", err, unix.EACCES)
		// As git does with its objects.
		sh(t, dir, "umask 333; echo text >read-only")
		wantText(t, dir+"/read-only", "text\n")
	}
}

func owners(t *testing.T, dir string) {
	rig.Equal(t, "owner", int(lstat(t, dir+"/file").Uid), os.Getuid())
	err := os.Chown(dir+"/dir", 1234, 5678)
	if os.Getuid() != 0 {
		rig.Equal(t, "an ordinary user gave a file away", err == nil, false)
		return
	}
	rig.Must(t, err)
	rig.Equal(t, "owners", sh(t, dir, "chmod g+s dir; touch dir/new; chown -h 7 link; stat -c %u:%g dir dir/new link file"), "1234:5678\n0:5678\n7:0\n0:0")
}

func setIDIsDropped(t *testing.T, dir string) {
	unprivileged := ""
	if os.Getuid() == 0 {
		unprivileged = "setpriv --bounding-set -fsetid --inh-caps -fsetid "
	}
	for _, command := range []string{"sh -c 'echo more >>file'", "truncate -s 3 file", "fallocate -l 99 file", "chown : file", "chown $(id -u) file"} {
		sh(t, dir, "chmod 6755 file; "+unprivileged+command)
		rig.Equal(t, "mode after "+command, sh(t, dir, "stat -c %a file"), "755")
	}
}

func nanosecondTimes(t *testing.T, dir string) {
	for _, name := range []string{"file", "dir", "link"} {
		for _, seconds := range []int64{-86400, 0, 1 << 33} {
			atime, mtime := unix.Timespec{Sec: seconds, Nsec: 1}, unix.Timespec{Sec: seconds + 1, Nsec: 999_999_999}
			omit := unix.Timespec{Nsec: unix.UTIME_OMIT}
			for _, times := range [][]unix.Timespec{{atime, omit}, {omit, mtime}} {
				rig.Must(t, unix.UtimesNanoAt(unix.AT_FDCWD, dir+"/"+name, times, unix.AT_SYMLINK_NOFOLLOW))
			}
			st := lstat(t, dir+"/"+name)
			rig.Equal(t, "times of "+name, [2]unix.Timespec{st.Atim, st.Mtim}, [2]unix.Timespec{atime, mtime})
		}
	}
}

func timesMove(t *testing.T, dir string) {
	past := time.Unix(1e9, 0)
	for _, c := range []struct {
		script, name string
		modifies     bool
	}{
		{"echo more >>file", "file", true}, {"truncate -s 1 file", "file", true}, {": >file", "file", true},
		{"chmod 600 other", "other", false}, {"ln other twin", "other", false}, {"rm twin", "other", false},
		{"mv other moved; mv moved other", "other", false},
		{"touch dir/new", "dir", true}, {"mv dir/new dir2", "dir2", true}, {"rm dir/a", "dir", true},
	} {
		rig.Must(t, os.Chtimes(dir+"/"+c.name, past, past))
		before := lstat(t, dir+"/"+c.name)
		time.Sleep(11 * time.Millisecond) // a disk's clock may tick only 100 times a second
		sh(t, dir, c.script)
		after := lstat(t, dir+"/"+c.name)
		rig.Equal(t, c.script+": mtime moved", after.Mtim != before.Mtim, c.modifies)
		rig.Equal(t, c.script+": ctime moved", after.Ctim.Nano() > before.Ctim.Nano(), true)
	}
}

func xattrs(t *testing.T, dir string) {
	buf := make([]byte, 64)
	for _, name := range []string{dir + "/file", dir + "/dir"} {
		wantErrno(t, "replace what is absent", unix.Setxattr(name, "user.a", nil, unix.XATTR_REPLACE), unix.ENODATA)
		rig.Must(t, unix.Setxattr(name, "user.a", []byte("\x00\xff"), unix.XATTR_CREATE))
		wantErrno(t, "create what is present", unix.Setxattr(name, "user.a", nil, unix.XATTR_CREATE), unix.EEXIST)
		rig.Must(t, errors.Join(unix.Setxattr(name, "user.b", nil, 0), unix.Removexattr(name, "user.b")))
		wantErrno(t, "remove what is absent", unix.Removexattr(name, "user.b"), unix.ENODATA)
		wantErrno(t, "a name that is only a namespace", unix.Setxattr(name, "user.", nil, 0), unix.EINVAL)
		_, err := unix.Getxattr(name, "user.a", buf[:1])
		wantErrno(t, "a short buffer", err, unix.ERANGE)
		n, err := unix.Listxattr(name, buf)
		rig.Must(t, err)
		rig.Equal(t, "names", string(buf[:n]), "user.a\x00")
	}
	sh(t, dir, "echo copied up >>file; cp -a file copy")
	n, err := unix.Getxattr(dir+"/copy", "user.a", buf)
	rig.Must(t, err)
	rig.Equal(t, "value", string(buf[:n]), "\x00\xff")
}
