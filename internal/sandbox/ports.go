package sandbox

import (
	"errors"
	"hash/fnv"
	"net"
	"strconv"
	"syscall"
)

// Each sandbox has a block of ports, below those that the kernel hands out.
const (
	firstPort  = 10000
	portBlock  = 10
	portBlocks = 2200
)

// freePorts starts from a hash, so that other repositories' sandboxes seldom
// get the same block, and passes over one that is in use now.
func freePorts(seed string, taken map[int]bool) int {
	h := fnv.New32a()
	h.Write([]byte(seed))
	for i := range portBlocks {
		port := firstPort + (int(h.Sum32()%portBlocks)+i)%portBlocks*portBlock
		if !taken[port] && !listenedOn(port) {
			return port
		}
	}
	return 0
}

func listenedOn(port int) bool {
	l, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if err == nil {
		_ = l.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}

// environment is what a command that runs for the sandbox is told about it.
func (r *record) environment() []string {
	return []string{"WTFS_NAME=" + r.Name, "WTFS_PORT=" + strconv.Itoa(r.Port)}
}
