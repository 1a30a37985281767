package fs

import (
	"errors"
	"fmt"
	"io"
	"log"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

// A Kind is what a view is for.
type Kind int

// The kinds of view.
const (
	Public    Kind = iota // at the sandbox's path, for anyone whom the Host allows
	Owner                 // for an agent under wtfs run
	Container             // for a container, whose users all act as the owner
	ReadOnly
	SharedReadOnly // for a container to read
)

// Config describes a view. It is stored, so that a successor can adopt the view.
type Config struct {
	Kind       Kind
	Path       string
	AllowOther bool
	Source     string // shown in the mount table; any bytes

	// Nonce tells this connection's requests from those of earlier ones, whose
	// numbers start from the same value.
	Nonce uint64
}

func (k Kind) readOnly() bool { return k == ReadOnly || k == SharedReadOnly }

func (c Config) mountOptions() []string {
	options := []string{"fsname=" + escapeSource(c.Source), "subtype=wtfs", "noatime", fmt.Sprint("max_read=", maxTransfer)}
	if c.Kind != Container && c.Kind != SharedReadOnly {
		options = append(options, "default_permissions")
	}
	if c.Kind.readOnly() {
		options = append(options, "ro")
	}
	if c.AllowOther {
		options = append(options, "allow_other")
	}
	return options
}

// A View is a mount of a Group's Tree.
type View struct {
	fuse.RawFileSystem // answers ENOSYS
	Config

	group *Group
	tree  *overlay.Tree
	conn  *conn

	gitDir  atomic.Pointer[string]
	writers atomic.Int64 // files open for writing
	answers answers

	// Nodes below adoptedBelow may have been looked up under another process.
	adoptedBelow overlay.NodeID

	mu      sync.Mutex // a leaf: taken inside the Tree's callbacks
	lookups map[overlay.NodeID]lookup
}

// Mount mounts a view, whose .git file will point at gitDir.
func (g *Group) Mount(c Config, gitDir string) (*View, error) {
	fd, err := mount(c.Path, c.mountOptions())
	if err != nil {
		return nil, err
	}
	v, err := g.newView(c, gitDir, fd)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd), unmount(c.Path, true))
	}
	g.keeper.Keep(c.Path, fd)
	g.add(v)
	v.conn.addWorker()
	return v, nil
}

// Adopt takes over a view from a process that has stopped serving fd, and has
// answered all that it read or been followed by Resend. If it succeeds, the view
// owns fd. Nothing is answered before Resume.
func (g *Group) Adopt(c Config, gitDir string, fd int) (*View, error) {
	v, err := g.newView(c, gitDir, fd)
	if err != nil {
		return nil, err
	}
	v.adoptedBelow = g.tree.NextID()
	g.add(v)
	return v, nil
}

// Resume starts serving an adopted view. All of a Group's views must have been
// adopted first, or a change could miss one.
func (v *View) Resume() {
	v.conn.addWorker()
	v.group.probeLater() // the last process may have died with a FORGET in hand
}

func (g *Group) newView(c Config, gitDir string, fd int) (v *View, err error) {
	v = &View{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), Config: c,
		group: g, tree: g.tree, lookups: map[overlay.NodeID]lookup{},
	}
	v.SetGitDir(gitDir)
	server := fuse.NewProtocolServer(v, &fuse.MountOptions{
		MaxWrite:             maxTransfer,
		MaxBackground:        64,
		EnableSymlinkCaching: true,
		// Without KILLPRIV_V2 each write costs a GETXATTR.
		ExtraCapabilities: fuse.CAP_HANDLE_KILLPRIV_V2 | fuse.CAP_NO_OPENDIR_SUPPORT,
		// With neither kind of INVAL_DATA, the kernel drops a file's pages when it hears
		// of a new size. It also zeroes what they hold beyond it, so it must not keep them.
		DisabledCapabilities: fuse.CAP_PASSTHROUGH | fuse.CAP_AUTO_INVAL_DATA,
		Logger:               log.New(io.Discard, "", 0), // it reports each ENOSYS
		PanicHandler:         panicked,
	})
	v.conn, err = newConn(fd, server, func() { g.host.Lost(v) })
	return v, err
}

func panicked(cause any) fuse.Status {
	log.Printf("bug: panic while serving a request: %v\n%s", cause, debug.Stack())
	return fuse.EIO
}

// Unmount detaches and closes v. Unless force is set it fails with ErrBusy
// while v is in use; if it is, its users get ENOTCONN from then on.
func (v *View) Unmount(force bool) error {
	if !v.conn.stopping.Load() {
		if err := unmount(v.Path, force); err != nil && (!force || isMounted(v.Path)) {
			return err
		}
	}
	return v.Close()
}

// Close ends the connection of a view that is no longer mounted. Copies of the
// mount in other namespaces die with it.
func (v *View) Close() error {
	if !v.group.remove(v) {
		return nil
	}
	v.conn.stop()
	v.group.keeper.Drop(v.Path)
	return errors.Join(v.conn.close(), v.group.ReleaseOrphans())
}

// MayBeOpenForWriting reports false only if no file in v is.
func (v *View) MayBeOpenForWriting() bool { return v.adoptedBelow != 0 || v.writers.Load() > 0 }
