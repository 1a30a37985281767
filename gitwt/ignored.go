package gitwt

import (
	"strings"

	"golang.org/x/sync/errgroup"
)

// readCheckout runs git in one of the user's checkouts, and writes nothing there.
func readCheckout(top string) Git {
	return Git{}.With("-C", top, "-c", "core.fsmonitor=").Env("GIT_OPTIONAL_LOCKS=0", "GIT_FLUSH=0")
}

// Untracked lists the untracked paths in the checkout at top that git ignores,
// and those that the gitignore patterns in a file match. A directory that itself
// matches is not looked into. One whose contents all match is listed with them.
func Untracked(top, patterns string) (ignored, matched []string, err error) {
	list := func(into *[]string, option string) func() error {
		return func() (err error) {
			*into, err = readCheckout(top).Fields("ls-files", "-z", "--others", "--ignored", "--directory", option)
			return err
		}
	}
	var g errgroup.Group
	g.Go(list(&ignored, "--exclude-standard"))
	g.Go(list(&matched, "--exclude-from="+patterns))
	err = g.Wait()
	return ignored, matched, err
}

// NotIgnored returns those of paths that git would not ignore in a worktree that
// had the ignore files and the directories that are below top.
func (r *Repo) NotIgnored(top string, paths []string) (others []string, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	// "./" keeps a name that starts with a colon from being read as magic.
	ignored, err := readCheckout(top).With("--git-dir", r.CommonDir, "--work-tree", top).
		Input("./"+strings.Join(paths, "\x00./")+"\x00").Fields("check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && ExitStatus(err) != 1 {
		return nil, err
	}
	for _, path := range paths { // git answers in the order asked
		if len(ignored) > 0 && strings.TrimPrefix(ignored[0], "./") == path {
			ignored = ignored[1:]
		} else {
			others = append(others, path)
		}
	}
	return others, nil
}

