package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/text"
)

// inFork runs use with the merge's fork held for its tasks.
func (x *merge) inFork(use func() error) error {
	s := x.fork
	// Git is told of the fork's path, and a task with no checkout to stand in for starts there.
	err := s.update(func(r *record) { r.Path = s.inRuntime("merge") })
	if err = errors.Join(err, s.worktree().Lock()); err != nil {
		return err
	}
	if err := s.withFiles(s.worktree().StopAssuming); err != nil {
		return err
	}
	if err := s.beginHold(hold{Kind: fs.Owner, Unconfined: !x.confine}, x.allowOther); err != nil {
		return err
	}
	return use()
}

// git runs git in the fork, confined, since it runs hooks and merge drivers.
func (x *merge) git(input string, args ...string) (string, error) {
	var out bytes.Buffer
	err := x.fork.runTask(x.call, task{args: append([]string{"git", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...), input: input, output: &out, inPlace: true})
	if said := strings.TrimSpace(out.String()); err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, said)
	}
	return strings.TrimSpace(out.String()), x.fork.publish()
}

// candidate makes the commit that would land on trunk, and leaves the fork with
// exactly its files, and the ignored ones.
func (x *merge) candidate(trunk gitwt.OID) (gitwt.OID, error) {
	if err := x.tidy(x.tip); err != nil {
		return "", err
	}
	if err := x.rebase(trunk); err != nil {
		return "", err
	}
	head, err := x.fork.worktree().Head()
	if err == nil && head.Commit != trunk && (x.Squash || x.NoFF) {
		head.Commit, err = x.wrap(trunk, head.Commit)
	}
	if err != nil {
		return "", err
	}
	// A hook may have left something, or the commit may have stopped ignoring it.
	if err := x.tidy(head.Commit); err != nil {
		return "", err
	}
	if descends, err := x.source.m.Repo.IsAncestor(trunk, head.Commit); err != nil || !descends {
		return "", cmp.Or(err, errors.New("a hook moved HEAD during the rebase; nothing has landed"))
	}
	return head.Commit, nil
}

// tidy makes the fork's HEAD and files exactly a commit's, but for ignored files.
// It asks first, because cleaning lists every directory.
func (x *merge) tidy(commit gitwt.OID) error {
	status, err := x.git("", "status", "--porcelain=v2", "--branch", "--untracked-files=normal", "--ignore-submodules=dirty")
	if err != nil || status == "# branch.oid "+string(commit)+"\n# branch.head (detached)" {
		return err
	}
	if _, err := x.git("", "reset", "--quiet", "--hard", string(commit)); err != nil {
		return err
	}
	if _, err := x.git("", "clean", "-ffdq"); err != nil {
		return err
	}
	// A rebase moves a submodule's entry and not its files.
	if _, none := os.Lstat(x.fork.worktree().Admin + "/modules"); none == nil {
		_, err = x.git("", "submodule", "--quiet", "update", "--checkout", "--recursive")
	}
	return err
}

func (x *merge) rebase(trunk gitwt.OID) error {
	repo := x.source.m.Repo
	// Commits that are on top of the trunk land as they are, merges and all.
	if current, err := repo.IsAncestor(trunk, x.tip); current || err != nil {
		return err
	}
	upstream := trunk
	if merged := x.source.stillMerged(trunk); merged != "" {
		built, _ := repo.IsAncestor(merged, x.tip)
		if rejoined, _ := repo.IsAncestor(x.source.record().Landed, x.tip); built && !rejoined {
			upstream = merged
		}
	}
	_, err := x.git("", "rebase", "--quiet", "--no-autostash", "--no-autosquash", "--no-update-refs", "--onto", string(trunk), string(upstream))
	if err == nil {
		return x.checkNothingLost(trunk, upstream)
	}
	x.fork.logged(x.fork.publish())
	if paths, _ := x.fork.worktree().Conflicts(); len(paths) > 0 {
		return fmt.Errorf("sandbox %q conflicts with %s in %s, so nothing has landed; run 'git rebase %[2]s' in it, and merge again",
			x.Name, x.branch.Branch(), text.List(paths, 20))
	}
	return err
}

// checkNothingLost refuses a rebase that has dropped changes with a merge commit.
func (x *merge) checkNothingLost(trunk, upstream gitwt.OID) error {
	head, err := x.fork.worktree().Head()
	if err != nil || upstream != trunk {
		return err
	}
	lost, err := x.source.m.Repo.LostInRebase(trunk, x.tip, head.Commit)
	if lost && err == nil {
		err = api.Refused.Errorf("sandbox %q has a merge commit with changes of its own, which a rebase would drop; "+
			"run 'git merge %s' in it, and merge again", x.Name, x.branch.Branch())
	}
	return err
}

// wrap makes the one commit of --squash, or the merge commit of --no-ff.
func (x *merge) wrap(trunk, rebased gitwt.OID) (gitwt.OID, error) {
	args := []string{"commit-tree", string(rebased) + "^{tree}", "-p", string(trunk)}
	if sign, _ := x.settings.git.Bool("commit.gpgsign", false); sign {
		args = append(args, "--gpg-sign")
	}
	message := "Merge " + x.source.record().Branch.Branch()
	if x.NoFF {
		args = append(args, "-p", string(rebased))
	} else {
		messages, err := x.source.m.Repo.Fields("log", "-z", "--reverse", "--no-merges", "--no-show-signature", "--format=%B", string(rebased), "^"+string(trunk))
		if err != nil {
			return "", err
		}
		message = cmp.Or(strings.Join(messages, "\n"), message)
	}
	out, err := x.git(strings.TrimSpace(cmp.Or(x.Message, message))+"\n", args...)
	if err != nil {
		return "", err
	}
	words := strings.Fields(out)
	if i := slices.IndexFunc(words, func(word string) bool { return gitwt.OID(word).Valid() }); i >= 0 {
		return gitwt.OID(words[i]), nil
	}
	return "", fmt.Errorf("git commit-tree said %q", out)
}
