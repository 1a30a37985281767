package api

import "github.com/wtfs-dev/wtfs/gitwt"

// A connection carries one call, in gob, which unlike JSON keeps any bytes in a
// path or an environment. The server sends a greeting byte once it is sure to
// answer. The client sends a header and the request. The server sends frames,
// and after the last, unless that has an error, the result.

const greeting = 'w'

// The files of a repository's state directory that a client uses.
const (
	StateDir   = "wtfs" // in the common dir
	SocketFile = "sock"
	LogFile    = "daemon.log"

	// DoorFile marks the state directory that a confined agent sees, where no
	// daemon can be started.
	DoorFile = "confined"
)

// A Caller is where a call comes from.
type Caller struct {
	gitwt.Place
	Env   []string
	Umask uint32
}

type header struct {
	Method   string
	Caller   Caller
	Progress bool // is wanted
}

type frame struct {
	Output, Notice []byte // for standard output and standard error
	Progress       string
	Last           bool
	Error          *Error
	Again          bool // this server is leaving, and has done nothing
}
