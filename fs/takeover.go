package fs

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/overlay"
)

// ErrNoResend means that the kernel cannot hand a connection's unanswered
// requests to a new server.
var ErrNoResend = errors.New("this kernel cannot resend FUSE requests, as Linux 6.9 and later can; " +
	"the sandbox is mounted afresh, and processes that were in it must enter it again")

// Resend puts a connection's unanswered requests back in its queue.
func Resend(fd int) error {
	code := int32(fuse.NOTIFY_RESEND)
	if os.Getenv("WTFS_NO_RESEND") != "" {
		code = -1000 // as unknown to this kernel as the real one is to an old one
	}
	_, err := unix.Write(fd, notification(code, nil, ""))
	if errors.Is(err, unix.EINVAL) {
		return ErrNoResend
	}
	if err != nil {
		return fmt.Errorf("have the kernel resend its requests: %w", err)
	}
	return nil
}

// Abandon fails a connection's requests, until it ends or that is no longer needed.
func Abandon(fd int, needed func() bool) {
	_ = Resend(fd) // without it there are still the new ones to fail
	b := new(buffers)
	in, out := (*fuse.InHeader)(unsafe.Pointer(&b.in)), (*fuse.OutHeader)(unsafe.Pointer(&b.out))
	for needed() {
		if _, err := unix.Read(fd, b.in[:]); errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			time.Sleep(time.Millisecond)
			continue
		} else if err != nil {
			return
		}
		*out = fuse.OutHeader{Length: uint32(unsafe.Sizeof(*out)), Status: -int32(unix.ENOTCONN), Unique: in.Unique}
		_, _ = unix.Write(fd, b.out[:out.Length]) // some requests take no answer
	}
}

// probeDelay lets many deletions share one probe.
const probeDelay = 200 * time.Millisecond

func (g *Group) mayPredateTakeover(id overlay.NodeID) bool {
	return slices.ContainsFunc(g.allViews(), func(v *View) bool { return id < v.adoptedBelow })
}

func (g *Group) probeLater() {
	if g.probeDue.Swap(true) {
		return
	}
	time.AfterFunc(probeDelay, func() {
		g.probeDue.Store(false)
		if err := g.probeOrphans(); err != nil {
			log.Printf("free deleted files: %v", err)
		}
	})
}

// probeOrphans frees the unlinked files whose lookup counts died with an earlier
// process, and that the kernel no longer has: invalidating such a node fails
// with ENOENT, and with no name it cannot be looked up again.
func (g *Group) probeOrphans() error {
	views := g.allViews()
	if len(views) == 0 || views[0].conn.stopping.Load() {
		return nil // unmounting frees them
	}
	unused, err := g.tree.Orphans()
	for _, v := range views {
		if err == nil && v.adoptedBelow != 0 && len(unused) > 0 {
			unused, err = v.lacks(unused)
		}
	}
	counted := func(id overlay.NodeID) bool {
		return slices.ContainsFunc(g.allViews(), func(v *View) bool { return v.counted(id) })
	}
	for _, id := range unused {
		if err == nil {
			err = g.tree.Release(id, counted)
		}
	}
	return err
}

// lacks returns those of some nodes that v's kernel does not have.
func (v *View) lacks(ids []overlay.NodeID) (lacking []overlay.NodeID, err error) {
	messages := make([][]byte, len(ids))
	for i, id := range ids {
		messages[i] = invalidateNode(id, noPages)
	}
	results, err := v.group.keeper.Write(v.Path, messages)
	for i, result := range results {
		if errors.Is(result, syscall.ENOENT) {
			lacking = append(lacking, ids[i])
		}
	}
	return lacking, err
}
