package posix_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestNames(t *testing.T) {
	cases{
		"RenameBaseDirectory":   renameBaseDirectory,
		"RenameRefusals":        renameRefusals,
		"RenameExchange":        renameExchange,
		"RecreateBaseDirectory": recreateBaseDirectory,
		"ListedParent":          listedParent,
		"HardLinks":             hardLinks,
		"Symlinks":              symlinks,
		"FifosAndSockets":       fifosAndSockets,
		"AnyBytes":              anyBytes,
		"ListWhileChanging":     listWhileChanging,
		"RemovedDirectory":      removedDirectory,
		"DeeperThanAnyPath":     deeperThanAnyPath,
	}.run(t, disk, public, owner)
}

func rename2(from, to string, flags uint) error {
	return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, flags)
}

func renameBaseDirectory(t *testing.T, dir string) {
	before, inside := lstat(t, dir+"/dir"), open(t, dir+"/dir/sub/b", os.O_RDONLY)
	rig.Must(t, rename2(dir+"/dir", dir+"/dir2/moved", unix.RENAME_NOREPLACE))
	rig.Equal(t, "inode number", lstat(t, dir+"/dir2/moved").Ino, before.Ino)
	rig.Equal(t, "links of the old parent", lstat(t, dir).Nlink, 3)
	rig.Equal(t, "links of the new parent", lstat(t, dir+"/dir2").Nlink, 3)
	wantNames(t, dir, "dir2 file link other")
	wantText(t, dir+"/dir2/moved/sub/b", "b\n")
	rig.Equal(t, "the file that was open", readAll(t, inside), "b\n")

	rig.Must(t, os.Mkdir(dir+"/dir", 0o777))
	wantNames(t, dir+"/dir", "")
	rig.Must(t, unix.Rename(dir+"/dir2/moved", dir+"/dir"))
	wantNames(t, dir+"/dir", "a sub")
}

func readAll(t *testing.T, f *os.File) string {
	t.Helper()
	data, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<30))
	rig.Must(t, err)
	return string(data)
}

func renameRefusals(t *testing.T, dir string) {
	for _, c := range []struct {
		from, to string
		flags    uint
		want     unix.Errno
	}{
		{"file", "other", unix.RENAME_NOREPLACE, unix.EEXIST},
		{"dir", "dir2", unix.RENAME_NOREPLACE, unix.EEXIST},
		{"file", "absent", unix.RENAME_EXCHANGE, unix.ENOENT},
		{"dir", "dir2", 0, unix.ENOTEMPTY},
		{"dir", "dir/sub/in", 0, unix.EINVAL},
		{"dir", "file", 0, unix.ENOTDIR},
		{"file", "dir", 0, unix.EISDIR},
		{"file", strings.Repeat("n", 256), 0, unix.ENAMETOOLONG},
	} {
		wantErrno(t, fmt.Sprint("rename ", c), rename2(dir+"/"+c.from, dir+"/"+c.to, c.flags), c.want)
	}
	wantErrno(t, "rmdir of a full base directory", unix.Rmdir(dir+"/dir"), unix.ENOTEMPTY)
	wantNames(t, dir, "dir dir2 file link other")
}

func renameExchange(t *testing.T, dir string) {
	rig.Must(t, rename2(dir+"/dir", dir+"/dir2", unix.RENAME_EXCHANGE))
	wantNames(t, dir+"/dir", "a")
	wantText(t, dir+"/dir/a", "A\n")
	rig.Must(t, rename2(dir+"/dir2/sub", dir+"/file", unix.RENAME_EXCHANGE))
	wantText(t, dir+"/dir2/sub", baseFiles["file"])
	wantText(t, dir+"/file/b", "b\n")
	rig.Equal(t, "links of the parent that gained a directory", lstat(t, dir).Nlink, 5)
	rig.Equal(t, "links of the parent that lost one", lstat(t, dir+"/dir2").Nlink, 2)
}

func recreateBaseDirectory(t *testing.T, dir string) {
	rig.Must(t, os.RemoveAll(dir+"/dir"))
	rig.Must(t, os.MkdirAll(dir+"/dir/sub", 0o777))
	wantNames(t, dir+"/dir", "sub")
	wantNames(t, dir+"/dir/sub", "")
	rig.Equal(t, "the old file exists", rig.Exists(dir+"/dir/a"), false)
}

// listedInodes returns the inode number that getdents gives for each name.
func listedInodes(t *testing.T, dir string) map[string]uint64 {
	buf := make([]byte, 4096)
	n, err := unix.Getdents(int(open(t, dir, os.O_RDONLY).Fd()), buf)
	rig.Must(t, err)
	inodes := map[string]uint64{}
	for buf = buf[:n]; len(buf) > 0; buf = buf[binary.NativeEndian.Uint16(buf[16:]):] {
		name, _, _ := bytes.Cut(buf[19:], []byte{0})
		inodes[string(name)] = binary.NativeEndian.Uint64(buf)
	}
	return inodes
}

func listedParent(t *testing.T, dir string) {
	check := func(dir string) {
		_, err := os.ReadDir(dir) // the kernel caches a listing that was read to its end
		rig.Must(t, err)
		inodes := listedInodes(t, dir)
		rig.Equal(t, "entries", len(inodes), 3)
		for name, inode := range inodes {
			rig.Equal(t, dir+"/"+name, inode, lstat(t, dir+"/"+name).Ino)
		}
	}
	check(dir + "/dir/sub")
	rig.Must(t, unix.Rename(dir+"/dir/sub", dir+"/sub"))
	check(dir + "/sub")
}

func hardLinks(t *testing.T, dir string) {
	rig.Must(t, os.Link(dir+"/file", dir+"/dir/twin"))
	rig.Equal(t, "inode number", lstat(t, dir+"/dir/twin").Ino, lstat(t, dir+"/file").Ino)
	rig.Equal(t, "links", lstat(t, dir+"/file").Nlink, 2)
	rig.Write(t, dir+"/dir/twin", "through the twin")
	wantText(t, dir+"/file", "through the twin")

	rig.Must(t, unix.Rename(dir+"/file", dir+"/dir/twin"))
	rig.Equal(t, "links after a rename onto itself", lstat(t, dir+"/file").Nlink, 2)
	rig.Must(t, unix.Rename(dir+"/other", dir+"/file"))
	rig.Equal(t, "links after one is replaced", lstat(t, dir+"/dir/twin").Nlink, 1)
	wantText(t, dir+"/dir/twin", "through the twin")
	wantErrno(t, "link to a directory", os.Link(dir+"/dir", dir+"/again"), unix.EPERM)
}

func symlinks(t *testing.T, dir string) {
	wantText(t, dir+"/link", baseFiles["file"])
	rig.Must(t, os.Link(dir+"/link", dir+"/twin"))
	rig.Must(t, os.Remove(dir+"/link"))
	longest := strings.Repeat("\xff/", unix.PathMax/2)[1:]
	rig.Must(t, os.Symlink(longest, dir+"/link"))
	for name, want := range map[string]string{"twin": "file", "link": longest} {
		got, err := os.Readlink(dir + "/" + name)
		rig.Must(t, err)
		rig.Equal(t, name, got, want)
		rig.Equal(t, "size of "+name, lstat(t, dir+"/"+name).Size, int64(len(want)))
	}
}

func fifosAndSockets(t *testing.T, dir string) {
	rig.Equal(t, "from a fifo", sh(t, dir, "mkfifo fifo; test -p fifo; echo piped >fifo & cat fifo"), "piped")

	t.Chdir(dir) // a socket's path is short
	listener, err := net.Listen("unix", "socket")
	rig.Must(t, err)
	defer listener.Close()
	rig.Equal(t, "type", lstat(t, "socket").Mode&unix.S_IFMT, unix.S_IFSOCK)
	rig.Must(t, os.Rename("socket", "dir/socket"))
	client, err := net.Dial("unix", "dir/socket")
	rig.Must(t, err)
	rig.Must(t, client.Close())
}

func anyBytes(t *testing.T, dir string) {
	names := []string{strings.Repeat("n", 255), "\u00e9", "e\u0301", "...", ".git", ".wh.a", ".wtfs:refs"}
	for b := 1; b < 256; b++ {
		if b != '/' {
			names = append(names, string([]byte{'x', byte(b)}))
		}
	}
	for _, name := range names {
		rig.Write(t, dir+"/new/"+name, name)
	}
	entries, err := os.ReadDir(dir + "/new")
	rig.Must(t, err)
	rig.Equal(t, "entries", len(entries), len(names))
	for _, e := range entries {
		wantText(t, dir+"/new/"+e.Name(), e.Name())
	}
	wantErrno(t, "a name of 256 bytes", os.Mkdir(dir+"/"+strings.Repeat("n", 256), 0o777), unix.ENAMETOOLONG)
}

// A name that exists throughout a listing is in it once, whatever else happens.
func listWhileChanging(t *testing.T, dir string) {
	const count = 400
	name := func(kind string, i int) string { return fmt.Sprintf("%s/%s-%0100d", dir, kind, i) }
	for i := range count {
		rig.Write(t, name("stays", i), "")
		rig.Write(t, name("goes", i), "")
	}
	listing, seen := open(t, dir, os.O_RDONLY), map[string]int{}
	for i := 0; ; i++ {
		names, err := listing.Readdirnames(3)
		if errors.Is(err, io.EOF) {
			break
		}
		rig.Must(t, err)
		for _, n := range names {
			seen[filepath.Join(dir, n)]++
		}
		if i < count {
			rig.Must(t, os.Rename(name("goes", i*7%count), name("came", i)))
		}
		if i%50 == 0 { // another listing refills the kernel's cache
			_, err = os.ReadDir(dir)
			rig.Must(t, err)
		}
	}
	for i := range count {
		rig.Equal(t, "listings of "+name("stays", i), seen[name("stays", i)], 1)
	}
}

func removedDirectory(t *testing.T, dir string) {
	held := int(open(t, dir+"/dir/sub", os.O_RDONLY).Fd())
	rig.Must(t, os.RemoveAll(dir+"/dir"))
	var st unix.Stat_t
	rig.Must(t, unix.Fstat(held, &st))
	rig.Equal(t, "links", st.Nlink, 0)
	wantErrno(t, "mkdir in it", unix.Mkdirat(held, "new", 0o777), unix.ENOENT)
}

func deeperThanAnyPath(t *testing.T, dir string) {
	name := strings.Repeat("d", 255)
	t.Chdir(dir)
	for range 40 {
		rig.Must(t, os.Mkdir(name, 0o777))
		rig.Must(t, os.Chdir(name))
	}
	rig.Write(t, "file", "deep")
	wantText(t, "file", "deep")
	rig.Must(t, os.RemoveAll(dir+"/"+name))
}
