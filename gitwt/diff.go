package gitwt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Diff writes all that differs between a commit and the worktree's files, which
// are at top, untracked ones included. It stages them in an index and an object
// store of its own, in the empty directory scratch, so git looks only at the
// files that the monitor has seen change.
func (w Worktree) Diff(top, scratch string, since OID, options []string, out io.Writer) error {
	objects := filepath.Join(scratch, "objects")
	err := errors.Join(
		copyState(scratch, w.Admin, func(name string) bool { return name == "index" }),
		os.MkdirAll(objects+"/info", 0o700),
		os.WriteFile(objects+"/info/alternates", []byte(w.Repo.Path("objects")+"\n"), 0o600))
	if err != nil {
		return err
	}
	git := w.In(top).With("-c", "core.safecrlf=false", "-c", "core.looseCompression=0").
		Env("GIT_INDEX_FILE="+filepath.Join(scratch, "index"), "GIT_OBJECT_DIRECTORY="+objects, "GIT_LITERAL_PATHSPECS=1")
	if err := stageEverything(git); err != nil {
		return err
	}
	var stderr bytes.Buffer
	cmd := git.Command(slices.Concat([]string{"diff", "--cached", "--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"}, options, []string{string(since), "--"})...)
	cmd.Stdout, cmd.Stderr = out, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git diff: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

// stageEverything is 'git add -A' without its walk of every directory, and
// without the status that it runs in each nested repository.
func stageEverything(git Git) error {
	status := func(untracked string) ([]string, error) {
		return git.Fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files="+untracked, "--ignore-submodules=dirty")
	}
	isDir := func(entry string) bool { return strings.HasSuffix(entry, "/") }
	entries, err := status("normal")
	if err == nil && slices.ContainsFunc(entries, isDir) {
		entries, err = status("all")
	}
	var paths strings.Builder
	for _, entry := range slices.DeleteFunc(entries, isDir) { // what is left of them are repositories
		if entry[1] != ' ' {
			paths.WriteString(entry[3:] + "\x00")
		}
	}
	if err != nil || paths.Len() == 0 {
		return err
	}
	return git.Input(paths.String()).Run("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
}
