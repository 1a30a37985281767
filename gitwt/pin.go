package gitwt

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxPinnedReflog is how many of HEAD's past positions a pin keeps.
const maxPinnedReflog = 200

// Keepsake returns one commit that reaches every object that the worktree's
// state needs: what is staged, HEAD and its reflog, any operation in progress,
// and the given commits. A ref to it keeps them from gc when the state is put
// aside. The state is read from dir, where SaveState put it.
func (w Worktree) Keepsake(dir string, tips ...OID) (OID, error) {
	tree, err := w.stagedTree(dir)
	if err != nil {
		return "", err
	}
	var names []string
	for _, name := range [...]string{
		"ORIG_HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH",
		"rebase-merge/orig-head", "rebase-merge/onto", "rebase-merge/autostash",
		"rebase-apply/orig-head", "rebase-apply/onto", "rebase-apply/autostash",
	} {
		data, _ := os.ReadFile(filepath.Join(dir, name)) // most are absent
		names = append(names, strings.Fields(string(data))...)
	}
	reflog, _ := os.ReadFile(filepath.Join(dir, "logs/HEAD"))
	past := ReflogEntries(string(reflog))
	for _, id := range slices.Concat(tips, past[max(0, len(past)-maxPinnedReflog):]) {
		names = append(names, string(id))
	}
	return w.Repo.commitOver(tree, names)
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

// Valid reports whether o is a whole object id, and not the null one.
func (o OID) Valid() bool {
	return (len(o) == 40 || len(o) == 64) && strings.Trim(string(o), "0123456789abcdef") == "" && strings.Trim(string(o), "0") != ""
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

// commitOver makes a commit whose parents are those of names that are commits.
func (r *Repo) commitOver(tree OID, names []string) (OID, error) {
	names = slices.DeleteFunc(names, func(name string) bool { return !OID(name).Valid() })
	slices.Sort(names)
	found, err := r.Input(strings.Join(slices.Compact(names), "\n")+"\n").Output("cat-file", "--batch-check=%(objecttype) %(objectname)")
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", "wtfs: keeps a sandbox's objects from gc", string(tree)}
	for line := range strings.Lines(found) {
		if id, ok := strings.CutPrefix(strings.TrimSpace(line), "commit "); ok {
			args = append(args, "-p", id)
		}
	}
	id, err := r.durably().Env("GIT_AUTHOR_NAME=wtfs", "GIT_AUTHOR_EMAIL=", "GIT_COMMITTER_NAME=wtfs", "GIT_COMMITTER_EMAIL=").Line(args...)
	return OID(id), err
}
