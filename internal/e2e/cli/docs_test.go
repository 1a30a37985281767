package cli_test

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wtfs-dev/wtfs/internal/cli"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestTheReadmesWalkThrough(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(rig.Read(t, "../../../README.md"), "## Walk-through")
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	r := rig.New(t)
	rig.Contains(t, "the output", r.Sh(r.Dir, script), "+++ b/search.txt")
	rig.Equal(t, "the merged file", rig.Read(t, r.Dir+"/auth.txt"), "log in\n")
	rig.Equal(t, "the undeleted file", rig.Read(t, r.Dir+".wtfs/search/search.txt"), "find\n")
}

func TestTheManualHasEveryCommandAndFlag(t *testing.T) {
	manual := rig.Read(t, "../../../docs/commands.md")
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			check(child)
		}
		_, entry, found := strings.Cut(manual, "`"+cmd.CommandPath())
		if !cmd.HasSubCommands() && !found {
			t.Errorf("%s is not in the manual", cmd.CommandPath())
		}
		entry, _, _ = strings.Cut(entry, "`")
		cmd.LocalNonPersistentFlags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(entry, "--"+f.Name) && (f.Shorthand == "" || !strings.Contains(entry, "[-"+f.Shorthand)) {
				t.Errorf("%s --%s is not in the manual", cmd.CommandPath(), f.Name)
			}
		})
	}
	check(cli.Root())
}
