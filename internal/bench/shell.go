package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
)

// A shell stays running in one place, so that what is timed there is the
// command and not the way in.
type shell struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// startShell runs a command line that ends in a shell reading standard input.
func startShell(dir, line string) *shell {
	s := &shell{cmd: exec.Command("sh", "-ec", line)}
	s.cmd.Dir, s.cmd.Stderr = dir, os.Stderr
	s.in, _ = s.cmd.StdinPipe() // Start reports a lack of descriptors
	out, _ := s.cmd.StdoutPipe()
	s.out = bufio.NewReader(out)
	if err := s.cmd.Start(); err != nil {
		log.Panic(err)
	}
	return s
}

// run returns the output of a script, which must succeed.
func (s *shell) run(script string) string {
	if script == "" {
		return ""
	}
	if _, err := fmt.Fprintf(s.in, "set -e; { %s\n} </dev/null; printf '\\0'\n", script); err != nil {
		log.Panicf("%s: %v", script, err)
	}
	out, err := s.out.ReadString(0)
	if err != nil {
		log.Panicf("failed: %s\n%s", script, out)
	}
	return strings.TrimSpace(strings.TrimSuffix(out, "\x00"))
}

func (s *shell) close() {
	_ = s.in.Close()
	_ = s.cmd.Wait()
}
