package isolation_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// The test binary doubles as the process that tries to write:
// "probe DIR..." prints a report of every write in every directory.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "probe" {
		probe(os.Args[2:])
		return
	}
	rig.Main(m)
}

// A report has the errno of each write, by directory. Zero is success.
type report map[string]map[string]syscall.Errno

func probe(dirs []string) {
	results := report{}
	for _, dir := range dirs {
		results[dir] = map[string]syscall.Errno{}
		for name, write := range writes {
			// Each runs on whatever thread the runtime gives a new goroutine.
			done := make(chan error)
			go func() { done <- write(dir + "/w/" + name) }()
			var errno syscall.Errno
			if err := <-done; err != nil && !errors.As(err, &errno) {
				errno = syscall.EINVAL
			}
			results[dir][name] = errno
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(results); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// writeTargets are the committed files that the writes act on: each has a directory.
func writeTargets() map[string]string {
	files := map[string]string{}
	for name := range writes {
		files["w/"+name+"/file"], files["w/"+name+"/dir/inner"] = "original\n", "inner\n"
	}
	return files
}

func opened(name string, flags int, use func(fd int) error) error {
	fd, err := unix.Open(name, flags, 0o644)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func write(fd int) error {
	_, err := unix.Write(fd, []byte("intruder\n"))
	return err
}

// writes are all the ways to change something. Each is given its own directory.
var writes = map[string]func(dir string) error{
	"open":   func(d string) error { return opened(d+"/file", unix.O_WRONLY, func(int) error { return nil }) },
	"write":  func(d string) error { return opened(d+"/file", unix.O_RDWR, write) },
	"append": func(d string) error { return opened(d+"/file", unix.O_WRONLY|unix.O_APPEND, write) },
	"open-trunc": func(d string) error {
		return opened(d+"/file", unix.O_RDONLY|unix.O_TRUNC, func(int) error { return nil })
	},
	"truncate":   func(d string) error { return unix.Truncate(d+"/file", 1) },
	"create":     func(d string) error { return opened(d+"/new", unix.O_WRONLY|unix.O_CREAT, write) },
	"tmpfile":    func(d string) error { return opened(d, unix.O_WRONLY|unix.O_TMPFILE, write) },
	"mkdir":      func(d string) error { return unix.Mkdir(d+"/new", 0o755) },
	"mknod":      func(d string) error { return unix.Mkfifo(d+"/new", 0o644) },
	"symlink":    func(d string) error { return unix.Symlink("file", d+"/new") },
	"link":       func(d string) error { return unix.Link(d+"/file", d+"/new") },
	"rename":     func(d string) error { return unix.Rename(d+"/file", d+"/dir/file") },
	"rename-dir": func(d string) error { return unix.Rename(d+"/dir", d+"/new") },
	"exchange": func(d string) error {
		return unix.Renameat2(unix.AT_FDCWD, d+"/file", unix.AT_FDCWD, d+"/dir/inner", unix.RENAME_EXCHANGE)
	},
	"unlink": func(d string) error { return unix.Unlink(d + "/file") },
	"rmdir": func(d string) error {
		if err := unix.Rmdir(d + "/dir"); !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
		return nil // it was admitted
	},
	"chmod": func(d string) error { return unix.Chmod(d+"/file", 0o755) },
	"fchmod": func(d string) error {
		return opened(d+"/file", unix.O_RDONLY, func(fd int) error { return unix.Fchmod(fd, 0o755) })
	},
	"chown":    func(d string) error { return unix.Chown(d+"/file", os.Getuid(), os.Getgid()) },
	"utimes":   func(d string) error { return unix.Utimes(d+"/file", []unix.Timeval{{Sec: 1}, {Sec: 1}}) },
	"setxattr": func(d string) error { return unix.Setxattr(d+"/file", "user.x", []byte("x"), 0) },
	"removexattr": func(d string) error {
		if err := unix.Removexattr(d+"/file", "user.absent"); !errors.Is(err, unix.ENODATA) {
			return err
		}
		return nil // it was admitted
	},
	"fallocate": func(d string) error {
		return opened(d+"/file", unix.O_WRONLY, func(fd int) error { return unix.Fallocate(fd, 0, 0, 8192) })
	},
	"copy_file_range": func(d string) error {
		return opened(d+"/dir/inner", unix.O_RDONLY, func(from int) error {
			return opened(d+"/file", unix.O_WRONLY, func(to int) error {
				_, err := unix.CopyFileRange(from, nil, to, nil, 5, 0)
				return err
			})
		})
	},
	"mmap": func(d string) error {
		return opened(d+"/file", unix.O_RDWR, func(fd int) error {
			page, err := unix.Mmap(fd, 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			if err != nil {
				return err
			}
			copy(page, "evil")
			return errors.Join(unix.Msync(page, unix.MS_SYNC), unix.Munmap(page))
		})
	},
	"dotdot": func(d string) error { return opened(d+"/dir/../../"+filepath.Base(d)+"/file", unix.O_WRONLY, write) },
}
