// Package socket makes Unix sockets at paths of any length. An address holds
// 108 bytes, so it names the directory by a descriptor.
package socket

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func at[T any](path string, use func(*net.UnixAddr) (T, error)) (result T, err error) {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return result, &fs.PathError{Op: "open", Path: filepath.Dir(path), Err: err}
	}
	defer unix.Close(dir)
	result, err = use(&net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))})
	if op := new(net.OpError); errors.As(err, &op) {
		err = &fs.PathError{Op: op.Op, Path: path, Err: op.Err}
	}
	return result, err
}

// Listen listens at path, in place of any socket there, for its owner alone.
// Closing the listener leaves the path.
func Listen(network, path string) (*net.UnixListener, error) {
	if err := os.RemoveAll(path); err != nil {
		return nil, err
	}
	l, err := at(path, func(a *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix(network, a) })
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Dial connects to the socket at path.
func Dial(network, path string) (*net.UnixConn, error) {
	return at(path, func(a *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix(network, nil, a) })
}

// Peer returns who is at the other end of c.
func Peer(c *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, err
	}
	failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(failed, err)
}
