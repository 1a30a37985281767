package journal

import (
	"errors"
	"fmt"
	"time"

	"github.com/wtfs-dev/wtfs/internal/varint"
)

var errCorrupt = errors.New("damaged journal record")

// A NodeID is a file's inode number and its FUSE node id. It is never reused.
type NodeID uint64

// A Link is a name in a directory.
type Link struct {
	Parent NodeID
	Name   string
}

// An Entry says what a name leads to.
type Entry struct {
	Link
	Node NodeID // 0 is a whiteout: the name is absent, whatever lies below

	// Position orders a directory's listing. It is the offset that the kernel
	// resumes from, so it does not change while the name exists.
	Position uint64
}

// Data says where a record's file contents are.
type Data uint8

// The places where contents can be.
const (
	DataNone  Data = iota // there are none
	DataBase              // in the base tree
	DataOwn               // in a content file of the record's own layer
	DataBelow             // in the nearest layer below that has DataOwn
	DataGone              // the node itself was deleted; the record hides older ones
)

// An Xattr is an extended attribute.
type Xattr struct{ Name, Value string }

// A Receipt names the last request that changed a node in a way that cannot be
// repeated, so that the request can be recognised if the kernel resends it.
type Receipt struct {
	Request uint64
	Nodes   [2]NodeID // the nodes that it made, moved or removed
}

// A Node is everything about a file but its contents.
type Node struct {
	ID                  NodeID
	Mode                uint32 // type and permissions, as in stat
	UID, GID            uint32
	Rdev                uint32
	Nlink               uint32
	Size                int64
	Atime, Mtime, Ctime time.Time
	Data                Data
	Target              string // of a symlink
	Links               []Link // every name that leads here
	Xattrs              []Xattr
	Receipt             Receipt
}

func (n *Node) encode() []byte {
	w := make(varint.Writer, 0, 128)
	w.Uints(uint64(n.Data), uint64(n.Mode), uint64(n.UID), uint64(n.GID), uint64(n.Rdev), uint64(n.Nlink), uint64(n.Size))
	for _, t := range [...]time.Time{n.Atime, n.Mtime, n.Ctime} {
		w.Uints(uint64(t.Unix()), uint64(t.Nanosecond()))
	}
	w.Uints(n.Receipt.Request, uint64(n.Receipt.Nodes[0]), uint64(n.Receipt.Nodes[1]))
	w.String(n.Target)
	w.Uints(uint64(len(n.Links)))
	for _, l := range n.Links {
		w.Uints(uint64(l.Parent))
		w.String(l.Name)
	}
	w.Uints(uint64(len(n.Xattrs)))
	for _, x := range n.Xattrs {
		w.String(x.Name)
		w.String(x.Value)
	}
	return w
}

func decodeNode(id NodeID, value []byte) (Node, error) {
	r := varint.NewReader(string(value))
	n := Node{
		ID: id, Data: Data(r.Uint()), Mode: uint32(r.Uint()), UID: uint32(r.Uint()), GID: uint32(r.Uint()),
		Rdev: uint32(r.Uint()), Nlink: uint32(r.Uint()), Size: int64(r.Uint()),
	}
	for _, t := range [...]*time.Time{&n.Atime, &n.Mtime, &n.Ctime} {
		*t = time.Unix(int64(r.Uint()), int64(r.Uint()%1e9))
	}
	n.Receipt = Receipt{r.Uint(), [2]NodeID{NodeID(r.Uint()), NodeID(r.Uint())}}
	n.Target = r.String()
	for range r.Count() {
		n.Links = append(n.Links, Link{NodeID(r.Uint()), r.String()})
	}
	for range r.Count() {
		n.Xattrs = append(n.Xattrs, Xattr{r.String(), r.String()})
	}
	if !r.Done() || n.Data > DataGone || n.Size < 0 {
		return Node{}, fmt.Errorf("%w: node %d", errCorrupt, id)
	}
	return n, nil
}

func (e Entry) encode() []byte {
	w := make(varint.Writer, 0, 16)
	w.Uints(uint64(e.Node), e.Position)
	return w
}

func decodeEntry(l Link, value []byte) (Entry, error) {
	r := varint.NewReader(string(value))
	e := Entry{Link: l, Node: NodeID(r.Uint()), Position: r.Uint()}
	if !r.Done() {
		return Entry{}, fmt.Errorf("%w: entry %q of node %d", errCorrupt, l.Name, l.Parent)
	}
	return e, nil
}
