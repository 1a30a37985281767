package gitwt

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Diff writes all that differs between a commit and the worktree's files, which
// are at top, untracked ones included. It works on a copy of the index in the
// empty directory scratch.
func (w Worktree) Diff(top, scratch string, since OID, options []string, out io.Writer) error {
	if err := copyState(scratch, w.Admin, func(name string) bool { return name == "index" }); err != nil {
		return err
	}
	git := w.In(top).Env("GIT_INDEX_FILE="+filepath.Join(scratch, "index"), "GIT_LITERAL_PATHSPECS=1")
	untracked, err := git.Fields("ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	// A path that ends in a slash is a repository of its own. The rest enter the
	// index as empty files, which git then finds modified.
	untracked = slices.DeleteFunc(untracked, func(path string) bool { return strings.HasSuffix(path, "/") })
	if err := w.addEmpty(git, untracked); err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd := git.Command(slices.Concat([]string{"diff", "--no-color", "--no-ext-diff", "--ignore-submodules=dirty", "--submodule=short"}, options, []string{string(since), "--"})...)
	cmd.Stdout, cmd.Stderr = out, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git diff: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

// addEmpty takes time in proportion to the paths. 'git add -N' would match each
// against all the others.
func (w Worktree) addEmpty(git Git, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	empty, err := git.Line("hash-object", "-w", "--no-filters", os.DevNull)
	if err != nil {
		return err
	}
	var entries strings.Builder
	for _, path := range paths {
		entries.WriteString("100644 " + empty + "\t" + path + "\x00")
	}
	return git.Input(entries.String()).Run("update-index", "-z", "--add", "--replace", "--index-info")
}

// Ignored returns those of paths that git ignores in the worktree whose files are at top.
func (w Worktree) Ignored(top string, paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	ignored, err := w.In(top).Input("./"+strings.Join(paths, "\x00./")+"\x00").Fields("check-ignore", "-z", "--stdin")
	if ExitStatus(err) == 1 {
		return nil, nil
	}
	for i, path := range ignored {
		ignored[i] = strings.TrimPrefix(path, "./")
	}
	return ignored, err
}
