// Package cli is the command line. Each command parses its arguments, makes a
// call and prints the result.
package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
)

// An app is one run of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	dir  string
	json bool

	connection *api.Client
	meter      *meter // nil unless there is a connection, and a person to see it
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
		{"Agents:", []*cobra.Command{a.initCommand(), a.hookCommand(), a.mcpCommand(), a.containerCommand()}},
		{"Keep house:", []*cobra.Command{
			a.mountCommand(), a.unmountCommand(), a.pruneCommand(), a.daemonCommand(),
			a.doctorCommand(), a.fsckCommand(), a.ejectCommand(), a.versionCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}
