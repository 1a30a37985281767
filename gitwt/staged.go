package gitwt

import (
	"errors"
	"slices"
	"strings"
)

// staged is what an index has that 'git status' does not report.
type staged struct {
	gitlinks    []string
	moduleNames map[string]string // of the gitlinks, by path
	overlooked  []string
}

func (w Worktree) readStaged() (s staged, err error) {
	git := withoutFiles(Git{}, w.Admin).With("-c", "core.fsmonitor=")
	entries, err := git.Output("ls-files", "-z", "-v", "--stage", "--sparse", "--full-name", ":/")
	var gitmodules OID
	for entry := range strings.SplitSeq(entries, "\x00") {
		about, path, ok := strings.Cut(entry, "\t") // a tag, the mode, the id and the stage
		if !ok {
			continue
		}
		if isOverlooked(entry) {
			s.overlooked = append(s.overlooked, path)
		}
		if strings.HasPrefix(about[2:], gitlinkMode) {
			s.gitlinks = append(s.gitlinks, path)
		} else if path == ".gitmodules" {
			gitmodules = OID(strings.Fields(about)[2])
		}
	}
	if s.gitlinks = slices.Compact(s.gitlinks); err == nil && len(s.gitlinks) > 0 && gitmodules != "" {
		s.moduleNames, err = moduleNames(git, gitmodules)
	}
	return s, err
}

// isOverlooked reads a line of 'ls-files -v --sparse', in which a directory
// stands for files that are absent.
func isOverlooked(entry string) bool {
	return entry[0] != 'H' && entry[0] != 'M' && !strings.HasSuffix(entry, "/")
}

// Overlooked returns the paths whose changes git has been told to overlook, with
// assume-unchanged or skip-worktree. A sparse checkout uses the latter.
func (w Worktree) Overlooked() ([]string, error) {
	s, err := w.readStaged()
	return s.overlooked, err
}

// StopAssuming clears the marks that make git overlook changes to a file, in
// the worktree whose files are at top. A sparse checkout gets its own back at
// the next reset.
func (w Worktree) StopAssuming(top string) error {
	paths, err := w.Overlooked()
	if err != nil || len(paths) == 0 {
		return err
	}
	git := w.In(top).Input(strings.Join(paths, "\x00") + "\x00")
	return errors.Join(git.Run("update-index", "-z", "--no-assume-unchanged", "--stdin"), git.Run("update-index", "-z", "--no-skip-worktree", "--stdin"))
}

// Conflicts returns the unmerged paths in the worktree's index.
func (w Worktree) Conflicts() (paths []string, err error) {
	entries, err := w.Git().With("-c", "core.fsmonitor=").Fields("ls-files", "-z", "--unmerged")
	for _, entry := range entries {
		_, path, _ := strings.Cut(entry, "\t")
		paths = append(paths, path)
	}
	return slices.Compact(paths), err
}
