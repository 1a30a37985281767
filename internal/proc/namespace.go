package proc

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A Namespace is a user namespace, by its inode number. The number is reused
// once the namespace is gone, which an open descriptor prevents.
type Namespace uint64

var ownNamespace = sync.OnceValue(func() string {
	link, _ := os.Readlink("/proc/self/ns/user")
	return link
})

// OpenMountNamespace returns a descriptor of a process's mount namespace, and
// the user namespace that owns it.
func OpenMountNamespace(pid int) (Namespace, int, error) {
	fd, err := openNamespace(pid, "mnt")
	if err != nil {
		return 0, -1, os.NewSyscallError("open the mount namespace", err)
	}
	user, err := unix.IoctlRetInt(fd, unix.NS_GET_USERNS)
	if err != nil {
		_ = unix.Close(fd)
		return 0, -1, os.NewSyscallError("find the user namespace", err)
	}
	defer unix.Close(user)
	return namespaceOf(user), fd, nil
}

func openNamespace(pid int, kind string) (int, error) {
	return unix.Open(path(pid, "ns/"+kind), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func namespaceOf(fd int) Namespace {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // cannot fail on an open descriptor
	return Namespace(st.Ino)
}

// Namespaces returns the user namespaces that a process or thread is in,
// innermost first, or none if it is in ours. A process can enter more of them,
// and can leave none.
func Namespaces(pid int) (chain []Namespace) {
	if link, err := os.Readlink(path(pid, "ns/user")); err != nil || link == ownNamespace() {
		return nil
	}
	fd, err := openNamespace(pid, "user")
	for err == nil {
		chain = append(chain, namespaceOf(fd))
		inner := fd
		fd, err = unix.IoctlRetInt(inner, unix.NS_GET_PARENT)
		_ = unix.Close(inner)
	}
	return chain
}

// Inhabited returns the user namespaces, other than ours, that have a process.
func Inhabited() map[Namespace]bool {
	inhabited := map[Namespace]bool{}
	for _, pid := range all() {
		for _, ns := range Namespaces(pid) {
			inhabited[ns] = true
		}
	}
	return inhabited
}
