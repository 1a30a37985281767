package cli

import (
	"cmp"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/storage"
)

// version is set by the linker in a release.
var version string

// Version returns the program's version.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}

type jsonVersion struct {
	Version string `json:"version"`
	Format  int    `json:"format"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(0),
		RunE: func(*cobra.Command, []string) error {
			return show(a, jsonVersion{Version(), storage.Format}, "wtfs "+Version())
		},
	}
}
