package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Timeout is the deadline of each command and each wait.
const Timeout = 3 * time.Minute

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 for a signal
}

// Command returns a command to run in dir, in a process group of its own, which
// is killed at the deadline. The program is found by r's PATH.
func (r *Repo) Command(dir string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	_ = time.AfterFunc(Timeout, cancel)
	cmd := exec.CommandContext(ctx, "env", append([]string{"-C", dir, "--"}, args...)...)
	cmd.Env, cmd.WaitDelay, cmd.SysProcAttr = r.Env, 5*time.Second, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Try runs a command in dir, however it ends.
func (r *Repo) Try(dir string, args ...string) Result {
	var stdout, stderr strings.Builder
	cmd := r.Command(dir, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Code: -1}
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a command that must succeed, and returns its output without the last newline.
func (r *Repo) Run(dir string, args ...string) string {
	r.T.Helper()
	result := r.Try(dir, args...)
	if result.Code != 0 {
		r.T.Fatalf("%q in %s: exit status %d\n%s%s", args, dir, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

// Sh runs a shell script that must succeed at every step.
func (r *Repo) Sh(dir, script string) string {
	r.T.Helper()
	return r.Run(dir, "sh", "-ec", script)
}

// Git runs git in dir.
func (r *Repo) Git(dir string, args ...string) string {
	r.T.Helper()
	return r.Run(dir, append([]string{"git"}, args...)...)
}

// WTFS runs wtfs in the main checkout.
func (r *Repo) WTFS(args ...string) string {
	r.T.Helper()
	return r.Run(r.Dir, append([]string{"wtfs"}, args...)...)
}

// Fails runs wtfs in the main checkout, and wants an exit status and some text in its error.
func (r *Repo) Fails(code int, text string, args ...string) Result {
	r.T.Helper()
	result := r.Try(r.Dir, append([]string{"wtfs"}, args...)...)
	if result.Code != code || !strings.Contains(result.Stderr, text) {
		r.T.Fatalf("wtfs %q: got exit status %d and %q, want %d and %q", args, result.Code, result.Stdout+result.Stderr, code, text)
	}
	return result
}

// A Process is a command in the background.
type Process struct {
	*exec.Cmd
	done chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// Start starts a command in dir. Its process group is killed when the test ends.
func (r *Repo) Start(dir string, args ...string) *Process {
	r.T.Helper()
	p := &Process{Cmd: r.Command(dir, args...), done: make(chan struct{})}
	p.Stdout, p.Stderr = p, p
	Must(r.T, p.Start())
	go func() {
		_ = p.Cmd.Wait() // Wait returns the status
		close(p.done)
	}()
	r.T.Cleanup(p.Kill)
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output returns what the process has printed so far, on both streams.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await returns when the process has printed text.
func (p *Process) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the output "+text, func() bool {
		select {
		case <-p.done:
			if !strings.Contains(p.Output(), text) {
				t.Fatalf("%q ended without printing %q:\n%s", p.Args, text, p.Output())
			}
		default:
		}
		return strings.Contains(p.Output(), text)
	})
}

// Wait returns the process's exit status, or -1 if a signal ended it.
func (p *Process) Wait() int {
	<-p.done
	return p.ProcessState.ExitCode()
}

// Kill kills the process's group, and waits.
func (p *Process) Kill() {
	_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // it may have ended
	<-p.done
}

// Eventually returns when a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// Contains fails the test unless text has part in it.
func Contains(t testing.TB, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s: got %q, want %q in it", what, text, part)
	}
}

// Write writes a file, and makes the directories that lead to it.
func Write(t testing.TB, name, text string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(name), 0o777))
	Must(t, os.WriteFile(name, []byte(text), 0o666))
}

// Read returns a file's contents.
func Read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	Must(t, err)
	return string(data)
}

// Exists reports whether there is anything at a path.
func Exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
