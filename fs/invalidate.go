package fs

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

// Invalidate makes every view forget what op changed behind their backs,
// contents included.
func (g *Group) Invalidate(op *overlay.Op) { g.invalidate(op, nil) }

func (g *Group) invalidate(op *overlay.Op, writer *View) {
	for _, v := range g.allViews() {
		if v == writer {
			continue
		}
		if err := v.invalidate(op, writer == nil); err != nil && !v.conn.stopping.Load() {
			log.Printf("%s: invalidate: %v", v.Path, err)
		}
	}
}

// Names go first. Invalidating one takes its directory's lock, and so waits for
// a listing in progress, whose pages the directory's own invalidation then drops.
func (v *View) invalidate(op *overlay.Op, contents bool) error {
	var messages [][]byte
	for _, l := range op.Links {
		if v.knows(l.Parent) {
			messages = append(messages, invalidateName(l))
		}
	}
	names := len(messages)
	var nodes []overlay.NodeID
	for i, id := range op.Nodes {
		if id == 0 || !v.knows(id) {
			continue
		}
		pages := noPages
		if i == 0 && op.Bytes != nil {
			pages = *op.Bytes
		} else if contents || slices.ContainsFunc(op.Links, func(l overlay.Link) bool { return l.Parent == id }) {
			pages = overlay.Range{}
		}
		nodes, messages = append(nodes, id), append(messages, invalidateNode(id, pages))
	}
	if len(messages) == 0 {
		return nil
	}
	results, err := v.group.keeper.Write(v.Path, messages)
	if err != nil {
		return err
	}
	return v.catchLookups(nodes, results[names:])
}

// catchLookups deals with nodes that we have handed to the kernel and that it
// does not have: the answer may be on its way, with the old attributes.
// Invalidating the name waits for it, and makes the next use look again.
func (v *View) catchLookups(nodes []overlay.NodeID, results []error) error {
	var messages [][]byte
	for i, id := range nodes {
		if !errors.Is(results[i], syscall.ENOENT) || !v.counted(id) {
			continue
		}
		if a, err := v.tree.Stat(id); err == nil {
			for _, l := range a.Links {
				messages = append(messages, invalidateName(l))
			}
		}
	}
	if len(messages) == 0 {
		return nil
	}
	_, err := v.group.keeper.Write(v.Path, messages)
	return err
}

func invalidateName(l overlay.Link) []byte {
	body := binary.NativeEndian.AppendUint64(nil, uint64(l.Parent))
	body = binary.NativeEndian.AppendUint32(body, uint32(len(l.Name)))
	return notification(fuse.NOTIFY_INVAL_ENTRY, append(body, 0, 0, 0, 0), l.Name+"\x00")
}

// drop has v's kernel forget a node's attributes and some of its pages, for a
// request to v itself. It waits no longer than ctx: a page may be locked for
// another request, which nobody will read once the connection stops.
func (v *View) drop(ctx context.Context, id overlay.NodeID, pages overlay.Range) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = v.group.keeper.Write(v.Path, [][]byte{invalidateNode(id, pages)}) // it fails only for a view that is going
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// noPages has invalidateNode drop only the attributes.
var noPages = overlay.Range{Offset: -1}

func invalidateNode(id overlay.NodeID, pages overlay.Range) []byte {
	var body []byte
	for _, field := range [...]uint64{uint64(id), uint64(pages.Offset), uint64(pages.Length)} {
		body = binary.NativeEndian.AppendUint64(body, field)
	}
	return notification(fuse.NOTIFY_INVAL_INODE, body, "")
}

// notification frames a message to the kernel, as a reply to no request with
// the code in the place of the error. go-fuse numbers the codes negatively.
func notification(code int32, body []byte, name string) []byte {
	const headerSize = 16
	m := binary.NativeEndian.AppendUint32(nil, uint32(headerSize+len(body)+len(name)))
	m = binary.NativeEndian.AppendUint32(m, uint32(-code))
	m = binary.NativeEndian.AppendUint64(m, 0)
	return append(append(m, body...), name...)
}
