// Package agents_test drives wtfs as agents do: through Claude Code's hooks and
// the MCP server. It also watches them in the dashboard.
package agents_test

import (
	"os"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == agentRole {
		os.Exit(beAgent())
	}
	if len(os.Args) == 2 && os.Args[1] == listenerRole {
		listen()
		return
	}
	rig.Main(m)
}
