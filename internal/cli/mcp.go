package cli

import (
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Offer the sandboxes to an agent as an MCP server",
		Long: `Serve the Model Context Protocol on standard input and output, with a tool for each
step in a sandbox's life. The tools may do what the commands may: under 'wtfs run'
they can change the agent's own sandbox only.`,
		Example:           `  claude mcp add wtfs -- wtfs mcp`,
		Args:              arguments(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			return mcp.Serve(cmd.Context(), c, Version())
		},
	}
}
