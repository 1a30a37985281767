package supervisor

import (
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wirePair(t *testing.T) (ends [2]*wire) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	for i, fd := range fds {
		f := os.NewFile(uintptr(fd), "wire")
		c, err := net.FileConn(f)
		must(t, errors.Join(err, f.Close(), c.SetDeadline(time.Now().Add(time.Minute))))
		ends[i] = newWire(c.(*net.UnixConn))
		t.Cleanup(func() { _ = c.Close() })
	}
	return ends
}

var sample = packet{verb: verbWrite, id: 1 << 63, name: "/a \xff", parts: []string{"", "\x00", strings.Repeat("x", 300)}, fd: -1}

func TestPacket(t *testing.T) {
	data := string(sample.encode())
	if got, err := decode(data); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v and %v, want %+v", got, err, sample)
	}
	for n := range len(data) {
		if _, err := decode(data[:n]); err == nil {
			t.Errorf("its first %d bytes passed for a packet", n)
		}
	}
}

func TestTheLargestWriteFitsAPacket(t *testing.T) {
	p := packet{verb: verbWrite, id: 1 << 63, name: strings.Repeat("p", unix.PathMax)}
	for range partsPerWrite {
		p.parts = append(p.parts, strings.Repeat("m", 300))
	}
	if n := len(p.encode()); n > maxPacket {
		t.Errorf("it has %d bytes, and the limit is %d", n, maxPacket)
	}
}

func TestKeepWithoutADescriptorIsAnError(t *testing.T) {
	ends := wirePair(t)
	_, err := ends[0].Write(packet{verb: verbKeep, name: "a"}.encode())
	must(t, err)
	if p, err := ends[1].receive(); err == nil {
		t.Errorf("got %+v", p)
	}
}

// What a server sent before it died is acted on, and the next gets what is kept.
func TestHandOver(t *testing.T) {
	s := &supervisor{kept: map[string]*descriptor{}}
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	first := wirePair(t)
	for _, p := range []packet{
		{verb: verbKeep, name: "kept", fd: int(w.Fd())}, {verb: verbKeep, name: "dropped", fd: int(w.Fd())},
		{verb: 99}, {verb: verbDrop, name: "dropped"}, {verb: verbReady},
	} {
		must(t, first[0].send(p))
	}
	must(t, errors.Join(first[0].Close(), w.Close()))
	if !s.serve(first[1]) {
		t.Error("the server was ready, and does not count as such")
	}

	second := wirePair(t)
	go s.serve(second[1])
	receive := func(want packet) {
		t.Helper()
		got, err := second[0].receive()
		if got.fd >= 0 && err == nil {
			err = unix.Close(got.fd)
		}
		if got.fd = 0; err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
	}
	receive(packet{verb: verbKeep, name: "kept"})
	receive(packet{verb: verbHello, id: uint64(os.Getpid())})
	must(t, second[0].send(packet{verb: verbWrite, id: 1, name: "kept", parts: []string{"a", "b"}}))
	receive(packet{verb: verbReply, id: 1, parts: []string{"\x00", "\x00"}})
	must(t, second[0].send(packet{verb: verbWrite, id: 2, name: "dropped", parts: []string{"c"}}))
	receive(packet{verb: verbReply, id: 2, parts: []string{string([]byte{byte(syscall.EBADF)})}})
	must(t, second[0].send(packet{verb: verbDrop, name: "kept"}))
	if got, err := io.ReadAll(r); err != nil || string(got) != "ab" {
		t.Errorf("the pipe had %q and %v, want \"ab\" and its end", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(string(sample.encode()))
	f.Fuzz(func(t *testing.T, data string) {
		if p, err := decode(data); err == nil {
			if again, err := decode(string(p.encode())); err != nil || !reflect.DeepEqual(again, p) {
				t.Errorf("got %+v and %v, want %+v", again, err, p)
			}
		}
	})
}
