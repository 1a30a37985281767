package supervisor

import (
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/varint"
)

// A verb says what a packet asks for. The two sides may be of different
// releases during an upgrade, so verbs are only ever added.
type verb uint64

const (
	verbKeep    verb = iota // hold the attached descriptor as name; also how held ones are handed over
	verbDrop                // close name
	verbWrite               // write each part to name
	verbReply               // answers the packet with the same id, with an errno for each part
	verbHello               // ends the hand-over; id is the supervisor's pid
	verbSucceed             // start the next server from the executable at name
	verbQuit                // exit without starting another server
	verbReady               // the server has taken over
)

const maxPacket = 64 << 10

type packet struct {
	verb  verb
	id    uint64
	name  string
	parts []string
	fd    int // attached, or -1
}

func (p packet) encode() []byte {
	var w varint.Writer
	w.Uints(uint64(p.verb), p.id)
	w.String(p.name)
	w.Uints(uint64(len(p.parts)))
	for _, part := range p.parts {
		w.String(part)
	}
	return w
}

func decode(data string) (packet, error) {
	r := varint.NewReader(data)
	p := packet{verb: verb(r.Uint()), id: r.Uint(), name: r.String(), fd: -1}
	for range r.Count() {
		p.parts = append(p.parts, r.String())
	}
	if !r.Done() {
		return p, errors.New("malformed packet")
	}
	return p, nil
}

// A wire is one end of a SOCK_SEQPACKET connection. Any number may send at
// once, and one may receive.
type wire struct {
	*net.UnixConn
	data, control []byte
}

func newWire(c *net.UnixConn) *wire {
	return &wire{c, make([]byte, maxPacket), make([]byte, unix.CmsgSpace(4))}
}

func (w *wire) send(p packet) error {
	var control []byte
	if p.verb == verbKeep {
		control = unix.UnixRights(p.fd)
	}
	_, _, err := w.WriteMsgUnix(p.encode(), control, nil)
	return err
}

func (w *wire) receive() (packet, error) {
	n, controlN, _, _, err := w.ReadMsgUnix(w.data, w.control)
	if err != nil {
		return packet{}, err
	}
	if n == 0 {
		return packet{}, io.EOF
	}
	p, err := decode(string(w.data[:n]))
	if err != nil || p.verb != verbKeep {
		return p, err
	}
	messages, err := unix.ParseSocketControlMessage(w.control[:controlN])
	if err != nil || len(messages) != 1 {
		return p, errors.New("a descriptor was lost on the way; is the limit on open files reached?")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err == nil {
		p.fd = fds[0]
	}
	return p, err
}
