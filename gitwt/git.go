package gitwt

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// localVariables tie git to one repository: 'git rev-parse --local-env-vars',
// and those that git sets for its hooks.
var localVariables = []string{
	"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_COMMON_DIR", "GIT_CONFIG", "GIT_DIR", "GIT_GRAFT_FILE",
	"GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_INTERNAL_SUPER_PREFIX", "GIT_NAMESPACE",
	"GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE", "GIT_WORK_TREE",
}

// CleanEnv returns env without the variables that point git at a repository,
// nor any of the others named.
func CleanEnv(env []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return slices.Contains(localVariables, name) || slices.Contains(others, name)
	})
}

// Git runs git with some options and variables already set.
type Git struct {
	options []string
	base    []string // nil for this process's environment
	env     []string
	stdin   string
}

// With returns g with more options, to go before the subcommand.
func (g Git) With(options ...string) Git {
	g.options = slices.Concat(g.options, options)
	return g
}

// Env returns g with more environment variables.
func (g Git) Env(variables ...string) Git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// As returns g with another process's environment in place of this one's.
func (g Git) As(environ []string) Git {
	g.base = environ
	return g
}

// Input returns g with text as its standard input.
func (g Git) Input(text string) Git {
	g.stdin = text
	return g
}

// Command returns the command for a caller that needs its pipes. Git changes
// directory itself, with -C: if Go did, between fork and exec, it could be
// waiting for a mount that only this process serves.
func (g Git) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("git", slices.Concat(g.options, args)...)
	if g.base == nil {
		g.base = os.Environ()
	}
	cmd.Env = slices.Concat(CleanEnv(g.base), []string{"LC_ALL=C", "GIT_TERMINAL_PROMPT=0"}, g.env)
	if g.stdin != "" {
		cmd.Stdin = strings.NewReader(g.stdin)
	}
	return cmd
}

// Output returns what a git command prints, even if it fails.
func (g Git) Output(args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := g.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("git is not installed; install git 2.39 or later")
	}
	if err != nil {
		err = &Error{Command: args[0], Status: cmd.ProcessState.ExitCode(), Said: strings.TrimSpace(stderr.String()), cause: err}
	}
	return stdout.String(), err
}

// Line is Output without the final newline.
func (g Git) Line(args ...string) (string, error) {
	out, err := g.Output(args...)
	return strings.TrimSuffix(out, "\n"), err
}

// Fields is Output split at NULs.
func (g Git) Fields(args ...string) ([]string, error) {
	out, err := g.Output(args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// Run is Output for a command whose output does not matter.
func (g Git) Run(args ...string) error {
	_, err := g.Output(args...)
	return err
}

// Test runs a command that answers no with exit status 1.
func (g Git) Test(args ...string) (bool, error) {
	err := g.Run(args...)
	if ExitStatus(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

// An Error is a git command's failure.
type Error struct {
	Command string
	Status  int
	Said    string // on standard error
	cause   error
}

func (e *Error) Error() string {
	if e.Said == "" {
		return fmt.Sprintf("git %s: %v", e.Command, e.cause)
	}
	return fmt.Sprintf("git %s: %s", e.Command, strings.TrimPrefix(e.Said, "fatal: "))
}

// ExitStatus returns the exit status in a git command's error, or 0.
func ExitStatus(err error) int {
	if e := new(Error); errors.As(err, &e) {
		return e.Status
	}
	return 0
}
