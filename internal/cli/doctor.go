package cli

import (
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine has what wtfs needs",
		Long: `Check FUSE, fusermount3, /etc/fuse.conf, user namespaces, the kernel, git and disk
space, and give the fix for whatever is wrong. It works outside a repository too.
The exit status is 1 if a check has failed; a warning leaves it 0.`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			checks := doctor.Examine(a.dir)
			var rows [][]string
			var outcome error
			for _, c := range checks {
				if rows = append(rows, []string{string(c.Status), c.Name, c.Detail}); c.Fix != "" {
					rows = append(rows, []string{"", "", "fix: " + c.Fix})
				}
				if c.Status == doctor.Failed {
					outcome = exitStatus(api.Failed)
				}
			}
			if err := show(a, checks, table(rows)...); err != nil {
				return err
			}
			return outcome
		},
	}
}
