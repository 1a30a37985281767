package gitwt

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// maxPinnedReflog is how many of HEAD's past positions a pin keeps.
const maxPinnedReflog = 200

// Keepsake returns one commit that reaches every object that the worktree's
// state needs: what is staged, HEAD and its reflog, any operation in progress,
// and the given commits. A ref to it keeps them from gc when the state is put
// aside. The state is read from dir, where SaveState put it.
func (w Worktree) Keepsake(dir string, tips ...OID) (OID, error) {
	var (
		g    errgroup.Group
		tree OID
	)
	g.Go(func() (err error) {
		tree, err = w.stagedTree(dir)
		return err
	})
	parents, err := w.Repo.commitsAmong(append(namedByState(dir), tips...))
	if err = cmp.Or(g.Wait(), err); err != nil {
		return "", err
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", "wtfs: keeps a sandbox's objects from gc", string(tree)}
	for _, id := range parents {
		args = append(args, "-p", string(id))
	}
	id, err := w.Repo.durably().Env("GIT_AUTHOR_NAME=wtfs", "GIT_AUTHOR_EMAIL=", "GIT_COMMITTER_NAME=wtfs", "GIT_COMMITTER_EMAIL=").Line(args...)
	return OID(id), err
}

// namedByState returns what HEAD's reflog and any operation in progress name in a git dir.
func namedByState(dir string) (ids []OID) {
	for _, name := range [...]string{
		"ORIG_HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH",
		"rebase-merge/orig-head", "rebase-merge/onto", "rebase-merge/autostash",
		"rebase-apply/orig-head", "rebase-apply/onto", "rebase-apply/autostash",
	} {
		data, _ := os.ReadFile(filepath.Join(dir, name)) // most are absent
		for id := range strings.FieldsSeq(string(data)) {
			ids = append(ids, OID(id))
		}
	}
	reflog, _ := os.ReadFile(filepath.Join(dir, "logs/HEAD"))
	past := ReflogEntries(string(reflog))
	return append(ids, past[max(0, len(past)-maxPinnedReflog):]...)
}

// ReflogEntries returns the new value in each line of a reflog file, oldest first.
func ReflogEntries(reflog string) (ids []OID) {
	for line := range strings.Lines(reflog) {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 && OID(fields[1]).Valid() {
			ids = append(ids, OID(fields[1]))
		}
	}
	return ids
}

// durably runs git so that a power cut leaves no empty object, on which gc would fail.
func (r *Repo) durably() Git { return r.With("-c", "core.fsync=loose-object") }

func (w Worktree) stagedTree(dir string) (OID, error) {
	git := w.Repo.durably().With("-c", "core.fsmonitor=").Env("GIT_INDEX_FILE=" + filepath.Join(dir, "index"))
	// Holding the lock makes write-tree fail, so it works on a link to the index.
	scratch := filepath.Join(dir, "index.keepsake")
	_ = os.Remove(scratch)
	defer os.Remove(scratch)
	if os.Link(filepath.Join(dir, "index"), scratch) == nil {
		if tree, err := git.Env("GIT_INDEX_FILE="+scratch).Line("write-tree", "--missing-ok"); err == nil {
			return OID(tree), nil
		}
	}
	// An index with conflicts makes no tree, but its blobs can be put in one.
	entries, _ := git.Fields("ls-files", "-z", "--stage") // an unreadable index keeps nothing alive
	var listing []string
	for _, entry := range entries {
		if f := strings.Fields(entry); len(f) > 2 && f[0] != "160000" {
			listing = append(listing, "100644 blob "+f[1]+"\t"+f[1]+"\n")
		}
	}
	slices.Sort(listing)
	tree, err := w.Repo.durably().Input(strings.Join(slices.Compact(listing), "")).Line("mktree", "--missing")
	return OID(tree), err
}

// commitsAmong returns those of ids that name commits, each once.
func (r *Repo) commitsAmong(ids []OID) ([]OID, error) {
	kinds, err := r.kindsOf(slices.DeleteFunc(ids, func(id OID) bool { return !id.Valid() }))
	maps.DeleteFunc(kinds, func(_ OID, kind string) bool { return kind != "commit" })
	return slices.Sorted(maps.Keys(kinds)), err
}
