package gitwt

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
	ignored, err := checkIgnore(readCheckout(top).With("--git-dir", r.CommonDir, "--work-tree", top), paths, "--no-index")
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if len(ignored) > 0 && ignored[0] == path {
			ignored = ignored[1:]
		} else {
			others = append(others, path)
		}
	}
	return others, nil
}

// Ignored returns those of paths that git ignores in the worktree whose files are at top.
func (w Worktree) Ignored(top string, paths []string) ([]string, error) {
	return checkIgnore(w.In(top), paths)
}

// checkIgnore returns those of paths that git ignores, in the same order.
func checkIgnore(git Git, paths []string, options ...string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	// "./" keeps a name that starts with a colon from being read as magic.
	ignored, err := git.Input("./" + strings.Join(paths, "\x00./") + "\x00").Fields(append([]string{"check-ignore", "-z", "--stdin"}, options...)...)
	if ExitStatus(err) == 1 {
		return nil, nil
	}
	for i, path := range ignored {
		ignored[i] = strings.TrimPrefix(path, "./")
	}
	return ignored, err
}

// Exclude makes git ignore the directory at a path relative to a worktree's top.
func (r *Repo) Exclude(dir string) error { return r.exclude("/" + escapeGlob(dir) + "/") }

// ExcludeFile is Exclude for a file.
func (r *Repo) ExcludeFile(path string) error { return r.exclude("/" + escapeGlob(path)) }

func (r *Repo) exclude(pattern string) error {
	r.configMu.Lock()
	defer r.configMu.Unlock()
	name := r.Path("info", "exclude")
	have, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.Contains(strings.FieldsFunc(string(have), func(r rune) bool { return r == '\n' || r == '\r' }), pattern) {
		return nil
	}
	if len(have) > 0 && !bytes.HasSuffix(have, []byte("\n")) {
		pattern = "\n" + pattern
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(pattern + "\n")
	return errors.Join(err, f.Close())
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace

func excludesFile(config Config) string {
	dir, _ := os.UserConfigDir() // without a home there is no such file
	return cmp.Or(config.Path("core.excludesfile"), filepath.Join(dir, "git", "ignore"))
}
