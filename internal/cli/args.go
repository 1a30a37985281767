package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
)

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

// parent returns a command that only groups others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Run: func(*cobra.Command, []string) {}, DisableFlagsInUseLine: true}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("a subcommand is missing")
		}
		return fmt.Errorf("unknown subcommand %q", args[0])
	}
	cmd.AddCommand(children...)
	return cmd
}
