package claude

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
	"github.com/google/renameio/v2"

	"github.com/wtfs-dev/wtfs/gitwt"
)

const settingsFile = ".claude/settings.local.json"

// Installed is the result of Install.
type Installed struct {
	Path    string   `json:"path"`
	Changed bool     `json:"changed"`
	Tracked bool     `json:"tracked"`          // git has the file, so the change shows
	Shared  []string `json:"shared,omitempty"` // events that have other hooks too
}

// Install adds the hooks to the local settings of the checkout at place, or for
// a sandbox to those of the main checkout, and keeps git from seeing the file.
func Install(place gitwt.Place) (result Installed, err error) {
	repo, err := gitwt.Open(place.CommonDir)
	if err != nil {
		return result, err
	}
	top := place.Top
	if _, sandbox := repo.SandboxID(place.GitDir); top == "" || sandbox && repo.Checkout != "" {
		top = repo.Checkout
	}
	if top == "" {
		return result, errors.New("this repository has no checkout here; run this in the worktree that you start Claude Code in")
	}
	result.Path = filepath.Join(top, settingsFile)
	if result.Changed, result.Shared, err = edit(result.Path); err != nil {
		return result, err
	}
	result.Tracked, err = hide(repo, top, result.Path)
	return result, err
}

func edit(name string) (changed bool, shared []string, err error) {
	old, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, nil, err
	}
	program, err := program()
	if err != nil {
		return false, nil, err
	}
	edited, shared, err := addHooks(old, program+hookArguments)
	if err != nil {
		return false, nil, fmt.Errorf("%s is left as it is, since %w; mend it, and run this again", name, err)
	}
	if bytes.Equal(edited, old) {
		return false, shared, nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return false, nil, err
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target // a link into somebody's dotfiles stays one
	}
	return true, shared, renameio.WriteFile(name, edited, 0o666)
}

// program returns how a shell is to name wtfs: by that name if it is on PATH,
// which stays true through upgrades.
func program() (string, error) {
	if _, err := exec.LookPath("wtfs"); err == nil {
		return "wtfs", nil
	}
	executable, err := os.Executable()
	return shellescape.Quote(executable), err
}

// hide makes git ignore a file, unless it does already or tracks it.
func hide(repo *gitwt.Repo, top, name string) (tracked bool, err error) {
	dir, err := filepath.EvalSymlinks(filepath.Dir(name))
	if err != nil {
		return false, err
	}
	relative, err := filepath.Rel(top, filepath.Join(dir, filepath.Base(name)))
	if err != nil || !filepath.IsLocal(relative) {
		return false, err
	}
	git := gitwt.Git{}.With("-C", top).Env("GIT_LITERAL_PATHSPECS=1")
	state, err := git.Output("ls-files", "-t", "--cached", "--others", "--exclude-standard", "--", relative)
	if err != nil || state == "" || state[0] != '?' {
		return state != "", err
	}
	return false, repo.ExcludeFile(relative)
}
