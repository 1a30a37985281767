package cli

import (
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/sandbox"
)

func (a *app) newCommand() *cobra.Command {
	var req api.NewRequest
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Make a sandbox and print its path",
		Long: `Make a sandbox: a locked git worktree on the branch task/NAME, mounted at a stable
path. Nothing is checked out. Files come from the commit when they are read, and
only what you write takes space.`,
		Example: `  cd "$(wtfs new auth)"
  wtfs new fix/login --from v2.1`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			if err := sandbox.CheckName(req.Name); err != nil {
				return err
			}
			s, err := call(cmd.Context(), a, api.New, req)
			if err != nil {
				return err
			}
			return showPath(a, s, s.Path)
		},
	}
	cmd.Flags().StringVar(&req.From, "from", "", "start from the commit `REV`, not from HEAD")
	cmd.Flags().BoolVar(&req.Temporary, "temp", false, "reclaim it by itself once it has no work")
	cmd.Flags().BoolVar(&req.Dirty, "dirty", false, "bring this checkout's uncommitted changes along")
	cmd.MarkFlagsMutuallyExclusive("from", "dirty")
	return cmd
}

func (a *app) forkCommand() *cobra.Command {
	var req api.ForkRequest
	cmd := &cobra.Command{
		Use:   "fork NAME NEW",
		Short: "Copy a sandbox, whole, onto a new branch",
		Long: `Copy a sandbox as it is this instant: its commits, its index, and its uncommitted
and ignored files with their times. The two share all that neither changes.`,
		Example:           `  for n in 1 2 3; do wtfs fork auth auth-try$n; done`,
		Args:              arguments(0, "NAME", "NEW"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name, req.As = args[0], args[1]
			s, err := callOn(cmd.Context(), a, req.Name, api.Fork, req)
			if err != nil {
				return err
			}
			return showPath(a, s, s.Path)
		},
	}
	cmd.Flags().BoolVar(&req.Temporary, "temp", false, "reclaim the copy by itself once it has no work")
	return cmd
}
