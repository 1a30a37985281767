package gitwt

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// catFileIdle is how long an unused 'git cat-file' lives. It keeps deleted
// packs on the disk for that long.
const catFileIdle = 10 * time.Second

// A catFile is a running 'git cat-file --batch-command'.
type catFile struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
	expiry *time.Timer
}

// catFiles is a pool of them.
type catFiles struct {
	git Git

	mu   sync.Mutex
	idle map[*catFile]bool
}

// An object is the header of one of cat-file's answers.
type object struct {
	kind string
	size int64
}

var errMissing = errors.New("is missing from the repository; run 'git fsck'")

func (p *catFiles) get() (*catFile, error) {
	p.mu.Lock()
	for c := range p.idle {
		delete(p.idle, c)
		p.mu.Unlock()
		c.expiry.Stop()
		return c, nil
	}
	p.mu.Unlock()

	// The threshold makes git stream what it can, and the limits bound what it maps.
	c := &catFile{cmd: p.git.With("-c", "core.bigFileThreshold=1m", "-c", "core.packedGitWindowSize=32m", "-c", "core.packedGitLimit=256m").
		Command("cat-file", "--batch-command", "--buffer")}
	c.cmd.Stderr = &c.stderr
	in, err := c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.in, c.out = in, bufio.NewReaderSize(out, 64<<10)
	return c, c.cmd.Start()
}

func (p *catFiles) put(c *catFile) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) > runtime.NumCPU() {
		go c.stop()
		return
	}
	if p.idle == nil {
		p.idle = map[*catFile]bool{}
	}
	p.idle[c] = true
	c.expiry = time.AfterFunc(catFileIdle, func() {
		p.mu.Lock()
		idle := p.idle[c]
		delete(p.idle, c)
		p.mu.Unlock()
		if idle {
			c.stop()
		}
	})
}

func (p *catFiles) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.idle {
		delete(p.idle, c)
		c.stop()
	}
}

func (c *catFile) stop() {
	_ = c.cmd.Process.Kill() // it only reads
	_ = c.cmd.Wait()
}

// each asks for "info" or "contents" of every name at once, and passes the
// answers to use in order. The reader has the contents, if they were asked for.
func (p *catFiles) each(command string, names []string, use func(i int, o object, contents io.Reader) error) error {
	if len(names) == 0 {
		return nil
	}
	c, err := p.get()
	if err != nil {
		return fmt.Errorf("start git cat-file: %w", err)
	}
	if len(names) == 1 {
		c.ask(command, names)
	} else {
		go c.ask(command, names)
	}
	for i, name := range names {
		if err := c.answer(command, name, func(o object, r io.Reader) error { return use(i, o, r) }); err != nil {
			if c.stop(); c.stderr.Len() > 0 {
				err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(c.stderr.Bytes()))
			}
			return err
		}
	}
	p.put(c)
	return nil
}

// ask leaves errors to whoever waits for the answers.
func (c *catFile) ask(command string, names []string) {
	var request []byte
	for i, name := range names {
		request = append(append(append(append(request, command...), ' '), name...), '\n')
		if i%1024 == 1023 || i == len(names)-1 { // git holds commands in memory until a flush
			if _, err := c.in.Write(append(request, "flush\n"...)); err != nil {
				return
			}
			request = request[:0]
		}
	}
}

func (c *catFile) answer(command, name string, use func(object, io.Reader) error) error {
	line, err := c.out.ReadString('\n')
	if err != nil {
		return fmt.Errorf("read object %s: git cat-file ended", name)
	}
	_, rest, _ := strings.Cut(line[:len(line)-1], " ")
	kind, size, _ := strings.Cut(rest, " ")
	o := object{kind: kind}
	if o.size, err = strconv.ParseInt(size, 10, 64); err != nil {
		return fmt.Errorf("object %s %w", name, errMissing)
	}
	if command == "info" {
		return use(o, nil)
	}
	contents := &io.LimitedReader{R: c.out, N: o.size}
	if err := use(o, contents); err != nil {
		return err
	}
	_, err = io.CopyN(io.Discard, c.out, contents.N+1)
	return err
}
