package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
)

func (a *app) containerCommand() *cobra.Command {
	var req api.ContainerRequest
	cmd := &cobra.Command{
		Use:   "container NAME",
		Short: "Print the flags that give a container a sandbox",
		Long: `Hold a sandbox for containers, and print the flags for 'docker run' or 'podman run'.
Any user in the container can edit and commit, with git's shared state guarded as
under 'wtfs run'. The hold lasts until --release.`,
		Example: `  podman run $(wtfs container auth) IMAGE make test
  wtfs container auth --release`,
		Args:              arguments(0, "NAME"),
		ValidArgsFunction: a.completeNames(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = args[0]
			c, err := callOn(cmd.Context(), a, req.Name, api.Container, req)
			if err != nil {
				return err
			}
			if req.Release {
				return show(a, c)
			}
			return show(a, c, strings.Join(c.Flags, " "))
		},
	}
	cmd.Flags().StringVar(&req.At, "at", "/workspace", "show the sandbox at `DIR` in the container")
	cmd.Flags().BoolVar(&req.ReadOnly, "read-only", false, "give a read-only view, and hold nothing")
	cmd.Flags().BoolVar(&req.Release, "release", false, "take the sandbox back")
	return cmd
}
