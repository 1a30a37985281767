package cli

import (
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
)

func (a *app) pathCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "path NAME",
		Short:             "Print a sandbox's path",
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := callOn(cmd.Context(), a, args[0], api.Get, api.Named{Name: args[0]})
			if err != nil {
				return err
			}
			if s.State == api.Parked && !a.json {
				a.noticef("sandbox %q is parked; 'wtfs mount' puts it back at this path", s.Name)
			}
			return showPath(a, s, s.Path)
		},
	}
}

func (a *app) mountCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "mount NAME",
		Short:             "Mount a parked sandbox and print its path",
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := callOn(cmd.Context(), a, args[0], api.Mount, api.Named{Name: args[0]})
			if err != nil {
				return err
			}
			return showPath(a, s, s.Path)
		},
	}
}

func (a *app) unmountCommand() *cobra.Command {
	var req api.UnmountRequest
	cmd := &cobra.Command{
		Use:   "unmount NAME",
		Short: "Park a sandbox",
		Long: `Park a sandbox: its directory goes, and nothing is lost. It stays locked, so git
does not prune it. A temporary sandbox without work is removed instead.`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			o, err := callOn(cmd.Context(), a, req.Name, api.Unmount, req)
			if err != nil {
				return err
			}
			a.adviseOnWork(o)
			return show(a, o, describeOutcome(o))
		},
	}
	cmd.Flags().BoolVarP(&req.Force, "force", "f", false, "even if it is held or in use; its users then get errors")
	return cmd
}

func (a *app) viewCommand() *cobra.Command {
	var req api.ViewRequest
	cmd := &cobra.Command{
		Use:   "view NAME",
		Short: "Print the path of a live, read-only view",
		Long: `Mount a view of a sandbox that nobody can write through, and print its path. It
shows each change as soon as it is made. git status, diff and log work in it, and
never take the sandbox's locks.`,
		Example:           `  code "$(wtfs view auth)"`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			v, err := callOn(cmd.Context(), a, req.Name, api.View, req)
			if err != nil {
				return err
			}
			if req.Close {
				return show(a, v)
			}
			return showPath(a, v, v.Path)
		},
	}
	cmd.Flags().BoolVar(&req.Close, "close", false, "unmount the view")
	return cmd
}
