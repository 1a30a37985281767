// Package cli is the command line. Each command parses its arguments, makes a
// call and prints the result.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/daemon"
)

// An app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	dir  string
	json bool

	connection *api.Client
}

// exitStatus ends the program with a status, and nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Main runs the command line and returns the exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(args)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups()
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case !started: // cobra stopped before the command, maybe before the flags
		a.json = a.json || slices.Contains(args, "--json")
		err = api.Usage.Errorf("%v; see '%s --help'", err, cmd.CommandPath())
	}
	a.printError(err)
	return int(api.CodeOf(err))
}

// Root returns the tree of commands, for writing their documentation.
func Root() *cobra.Command { return new(app).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "wtfs",
		Short: "Instant, isolated git worktrees for coding agents",
		Long: `wtfs gives each coding agent its own git worktree, instantly, and keeps agents
from stepping on each other.

Exit status: 0 done, 1 failed, 2 usage, 3 refused to protect work or isolation.`,
		Example: `  cd "$(wtfs new auth)"        # work in a sandbox yourself
  wtfs run auth -- claude      # or confine an agent to it
  wtfs merge auth              # land it, if the gate passes`,
		Version:       Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().StringVarP(&a.dir, "directory", "C", "", "act as if started in `DIR`")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print results, notices and errors as JSON")

	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Work:", []*cobra.Command{a.newCommand(), a.runCommand(), a.mergeCommand(), a.rmCommand()}},
		{"Look:", []*cobra.Command{a.listCommand(), a.pathCommand(), a.diffCommand(), a.logCommand(), a.topCommand(), a.viewCommand()}},
		{"Copy and go back:", []*cobra.Command{a.forkCommand(), a.checkpointCommand(), a.restoreCommand(), a.undeleteCommand()}},
		{"Agents:", a.agentCommands()},
		{"Keep house:", slices.Concat(
			[]*cobra.Command{a.mountCommand(), a.unmountCommand(), a.pruneCommand(), a.daemonCommand()},
			a.checkCommands(), []*cobra.Command{a.versionCommand()})},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// client returns the client of the repository's daemon.
func (a *app) client() (c *api.Client, err error) {
	if a.connection == nil {
		if a.connection, err = daemon.Connect(a.dir, a.stdout, a.notices()); err != nil {
			return nil, err
		}
		err = os.Chdir("/") // or this process would keep a sandbox busy
	}
	return a.connection, err
}

// call makes a call that needs the daemon.
func call[Request, Result any](ctx context.Context, a *app, m api.Method[Request, Result], request Request) (result Result, err error) {
	c, err := a.client()
	if err != nil {
		return result, err
	}
	return m.Call(ctx, c, request)
}

// callIfUsed returns nothing in a repository where wtfs has never been used,
// and leaves no trace there.
func callIfUsed[Request, Result any](ctx context.Context, a *app, m api.Method[Request, Result], request Request) (result Result, err error) {
	if c, err := a.client(); err != nil || c.Unused() {
		return result, err
	}
	return call(ctx, a, m, request)
}

// callOn makes a call about an existing sandbox.
func callOn[Request, Result any](ctx context.Context, a *app, name string, m api.Method[Request, Result], request Request) (result Result, err error) {
	if c, err := a.client(); err != nil || c.Unused() {
		return result, cmp.Or(err, fmt.Errorf("there is no sandbox %q, nor any other in this repository; make one with 'wtfs new'", name))
	}
	return call(ctx, a, m, request)
}

// arguments checks that there are as many as names, of which the last optional may be left out.
func arguments(optional int, names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names)-optional {
			return fmt.Errorf("%s is missing", names[len(args)])
		}
		if len(args) > len(names) {
			return fmt.Errorf("%q is one argument too many", args[len(names)])
		}
		return nil
	}
}

// argument returns an optional argument, or "".
func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// completeNames completes the first argument with the names of sandboxes.
func (a *app) completeNames(removed bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			list, _ := callIfUsed(cmd.Context(), a, api.List, api.ListRequest{Brief: true, Removed: removed}) // completion fails quietly
			for _, s := range list {
				names = append(names, s.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
