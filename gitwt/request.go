package gitwt

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Request asks for the checkout of a commit.
type Request struct {
	Context  context.Context // ends the filters, fetches and hooks; may be nil
	Commit   OID
	Config   Config
	GitDir   string    // of the worktree that the user asked from
	Top      string    // of that worktree, if it has one
	Env      []string  // the user's; nil for this process's
	Progress io.Writer // for lines about long work

	// Untrusted says that a confined agent is asking, whose commit must not
	// come to run anything.
	Untrusted bool

	replaced replacements
	inModule bool // GitDir is a submodule's
}

// git runs git as the user would where they asked from.
func (req *Request) git() Git {
	git := Git{}.As(req.Env)
	if req.inModule {
		return withoutFiles(git, req.GitDir)
	}
	return git.With("--git-dir", req.GitDir)
}

func (req *Request) getenv(name string) string {
	if req.Env == nil {
		return os.Getenv(name)
	}
	for _, v := range slices.Backward(req.Env) {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value
		}
	}
	return ""
}

// ReadSettings fills in req.Config, and whatever else steers a checkout, as git
// finds them in req.GitDir with req.Env.
func (r *Repo) ReadSettings(req *Request) (err error) {
	if req.Config, err = req.git().Config(); err != nil {
		return err
	}
	if req.Config.is("core.usereplacerefs", true) && req.getenv("GIT_NO_REPLACE_OBJECTS") == "" {
		req.replaced, err = r.readReplacements()
	}
	return err
}

// run runs a command that may take long, and ends it, with all that it has
// started, if the user goes away.
func (req *Request) run(cmd *exec.Cmd, output io.Writer) error {
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	if req.Context != nil {
		defer context.AfterFunc(req.Context, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) })()
	}
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) { // it may leave something running, with its output
		return err
	}
	return nil
}
