package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/daemon"
	"github.com/wtfs-dev/wtfs/internal/text"
)

func (a *app) fsckCommand() *cobra.Command {
	var req api.CheckRequest
	cmd := &cobra.Command{
		Use:   "fsck",
		Short: "Check the journal, the files and git's entries against each other",
		Long: `Check the journal, the sandboxes' files and git's entries against each other, and
exit with 1 if a fault remains. It works while agents do, who wait while their
own files are checked, and also when a damaged journal keeps the daemon from
starting. A repair deletes no file: what it takes out of use goes to
.git/wtfs/lost+found.`,
		Args: arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.check(cmd.Context(), req)
			if err != nil {
				return err
			}
			return a.showChecked(result, req.Repair)
		},
	}
	cmd.Flags().BoolVar(&req.Repair, "repair", false, "mend what can be mended safely")
	return cmd
}

func (a *app) check(ctx context.Context, req api.CheckRequest) (api.Checked, error) {
	result, failed := callIfUsed(ctx, a, api.Check, req)
	if failed == nil || a.connection == nil || api.CodeOf(failed) != api.Failed {
		return result, failed
	}
	stop := a.meter.start("checking the journal")
	offline, err := daemon.CheckJournal(a.connection.StateDir(), req.Repair)
	stop()
	if len(offline.Faults) == 0 {
		return result, failed
	}
	if err != nil || !req.Repair {
		return offline, err
	}
	a.noticef("the journal is back at its last sound state; later changes to names are lost, and their files are in %s", offline.Kept)
	result, err = call(ctx, a, api.Check, req)
	result.Faults, result.Kept = append(offline.Faults, result.Faults...), offline.Kept
	return result, err
}

func (a *app) showChecked(result api.Checked, repair bool) error {
	var lines []string
	left := 0
	for _, f := range result.Faults {
		if lines = append(lines, describeFault(f)); !f.Repaired && !f.Harmless {
			left++
		}
	}
	if result.Kept != "" {
		lines = append(lines, "what was taken out of use is in "+result.Kept)
	}
	switch {
	case left == 0:
		lines = append(lines, fmt.Sprintf("all is well; sandboxes checked: %d", result.Sandboxes))
	case repair:
		lines = append(lines, text.Count(left, "fault")+" could not be repaired; a sandbox that is past mending goes with 'wtfs rm --force --purge'")
	default:
		lines = append(lines, text.Count(left, "fault")+"; 'wtfs fsck --repair' mends what it can")
	}
	result.Faults = orEmpty(result.Faults)
	if err := show(a, result, lines...); err != nil || left == 0 {
		return err
	}
	return exitStatus(api.Failed)
}

func describeFault(f api.Fault) string {
	line := f.What
	if f.Sandbox != "" {
		line = f.Sandbox + ": " + line
	}
	switch {
	case f.Repaired:
		return line + " (repaired)"
	case f.Harmless:
		return line + " (harmless)"
	}
	return line
}
