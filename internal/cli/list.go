package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

func (a *app) listCommand() *cobra.Command {
	var req api.ListRequest
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the sandboxes, and which have changed the same files",
		Args:    arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := callIfUsed(cmd.Context(), a, api.List, req)
			switch {
			case err != nil:
				return err
			case a.json:
				return show(a, orEmpty(list))
			case len(list) == 0 && req.Removed:
				a.noticef("there is no removed sandbox")
				return nil
			case len(list) == 0:
				a.noticef("there is no sandbox; make one with 'wtfs new NAME'")
				return nil
			case req.Removed:
				return show(a, list, removedTable(list)...)
			}
			return show(a, list, append(liveTable(list), remarks(list)...)...)
		},
	}
	cmd.Flags().BoolVar(&req.Removed, "removed", false, "list those that can be undeleted")
	return cmd
}

func liveTable(list []api.Sandbox) []string {
	rows := [][]string{{"NAME", "STATE", "HOLDER", "CHANGES", "AHEAD", "BEHIND", "DISK", "ACTIVE", "PATH"}}
	for _, s := range list {
		state, holder := string(s.State), cmp.Or(s.Holder, "-")
		if s.Temporary {
			state += ",temp"
		}
		if s.HolderPID != 0 {
			holder += ":" + strconv.Itoa(s.HolderPID)
		}
		figures := []string{strconv.Itoa(s.Changes), strconv.Itoa(s.Ahead), strconv.Itoa(s.Behind), humanize.IBytes(uint64(max(s.Disk, 0)))}
		if s.Error != "" {
			figures = []string{"?", "?", "?", "?"}
		}
		rows = append(rows, append(append([]string{s.Name, state, holder}, figures...), humanize.Time(s.Active), s.Path))
	}
	return table(rows)
}

func removedTable(list []api.Sandbox) []string {
	rows := [][]string{{"NAME", "BRANCH", "ACTIVE", "EXPIRES"}}
	for _, s := range list {
		rows = append(rows, []string{s.Name, s.Branch, humanize.Time(s.Active), humanize.Time(s.Expires)})
	}
	return table(rows)
}

// remarks is what goes below the table.
func remarks(list []api.Sandbox) (lines []string) {
	for _, s := range list {
		if s.Error != "" {
			lines = append(lines, s.Name+": "+s.Error)
		}
	}
	if lines = append(lines, overlaps(list)...); len(lines) == 0 {
		return nil
	}
	return append([]string{""}, lines...)
}

// overlaps has a line for each set of files that the same sandboxes have changed.
func overlaps(list []api.Sandbox) (lines []string) {
	var paths []string
	changedBy := map[string][]string{}
	for _, s := range list {
		for _, o := range s.Overlaps {
			for _, path := range o.Paths {
				if changedBy[path] == nil {
					paths = append(paths, path)
				}
				changedBy[path] = append(changedBy[path], s.Name, o.Sandbox)
			}
		}
	}
	var groups []string
	files := map[string][]string{}
	for _, path := range paths {
		slices.Sort(changedBy[path])
		group := text.List(slices.Compact(changedBy[path]), 6)
		if files[group] == nil {
			groups = append(groups, group)
		}
		files[group] = append(files[group], path)
	}
	for _, group := range groups {
		shown := files[group]
		if len(shown) > 5 {
			shown = append(shown[:5:5], "...")
		}
		lines = append(lines, "overlap: "+group+" have changed "+strings.Join(shown, ", "))
	}
	return lines
}
