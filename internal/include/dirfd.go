package include

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A dirFD is an open directory. Names are opened from it one at a time, so that
// no symlink is followed and no path is too long.
type dirFD int

func openTop(path string) (dirFD, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return dirFD(fd), nil
}

func (d dirFD) close() { _ = unix.Close(int(d)) } // it was only read

func (d dirFD) stat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(int(d), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

func (d dirFD) subdir(name string) (dirFD, error) {
	fd, err := unix.Openat(int(d), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	return dirFD(fd), err
}

// open does not wait, even if the name has just become a pipe's.
func (d dirFD) open(name string) (*os.File, error) {
	fd, err := unix.Openat(int(d), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (d dirFD) names() ([]string, error) {
	f, err := d.open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

func (d dirFD) readlink(name string) (string, error) {
	buf := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(d), name, buf)
	return string(buf[:max(n, 0)]), err
}

// vanished reports whether an error means that a name no longer leads to what it did.
func vanished(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
