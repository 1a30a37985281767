package gitwt

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// worktreePrefix starts the name of each sandbox's admin dir. Git names a
	// user's worktrees after their directories, which "wtfs-" could well match.
	worktreePrefix = "wtfs+"

	// The include reaches sandboxes alone, without extensions.worktreeConfig,
	// which some tools refuse.
	includeKey   = "includeif.gitdir:**/worktrees/" + worktreePrefix + "*.path"
	settingsFile = "wtfs.gitconfig"
)

// statSettings undo any that would hide a swap of two files, since base files
// all have the same times, and keep the index in one file.
const statSettings = `[core]
	checkStat = default
	trustCtime = true
	ignoreStat = false
	splitIndex = false
`

// SandboxSettings returns the config that git needs in a sandbox. Git runs the
// monitor in the top directory, with the token as its second argument. If cat
// fails, git scans. Newer gits take any FUSE mount for a remote one.
func SandboxSettings(monitorFile string) string {
	return statSettings + fmt.Sprintf(`	fsmonitor = %s
	fsmonitorHookVersion = 2
	untrackedCache = true
[fsmonitor]
	allowRemote = true
[index]
	threads = true
`, Quote(chooseToken+`; f="`+monitorFile+`$t"; `+doubtGitmodules+`; exec cat 2>/dev/null "$f" #`))
}

// chooseToken sets t to the monitor's token, or to an unknown one, which makes
// git scan. Up to 2.42.0, a diff of the files against a commit reads an
// uninitialised stat for each entry that the monitor vouches for, and shows
// some as deleted (check_removed in diff-lib.c, mended by git's 6a044a2048).
// The shell's read drops the NULs between git's arguments.
const chooseToken = `t=$2; read -r c 2>/dev/null </proc/$PPID/cmdline; case ${c:-diff} in *gitdiff|*--cached*|*--staged*) ;; ` +
	`*diff*) case $(git version) in *\ 2.3?.*|*\ 2.4[01].*|*\ 2.42.0*) t=scan;; esac;; esac`

// doubtGitmodules adds .gitmodules to the answer for 'git mv' and 'git rm'. They
// edit it after they have asked, and would not stage what the monitor vouches for.
const doubtGitmodules = `case $c in *mv*|*rm*) [ -e .gitmodules ] && { cat 2>/dev/null "$f" && printf '.gitmodules\0'; exit; };; esac`

// UseSandboxSettings makes git read settings in every sandbox and nowhere else.
func (r *Repo) UseSandboxSettings(config Config, settings string) error {
	r.configMu.Lock()
	defer r.configMu.Unlock()
	if have, _ := os.ReadFile(r.Path(settingsFile)); string(have) != settings {
		if err := renameio.WriteFile(r.Path(settingsFile), []byte(settings), 0o644); err != nil {
			return err
		}
	}
	if config.Local(includeKey) == settingsFile {
		return nil
	}
	return r.editConfig(includeKey, settingsFile)
}

// DropSandboxSettings undoes UseSandboxSettings.
func (r *Repo) DropSandboxSettings(config Config) error {
	if config.Local(includeKey) == "" {
		return nil
	}
	return r.editConfig("--remove-section", strings.TrimSuffix(includeKey, ".path"))
}

// editConfig waits a little for the lock, which git does not.
func (r *Repo) editConfig(args ...string) (err error) {
	for range 20 {
		if err = r.Run(append([]string{"config", "--local"}, args...)...); err == nil || !strings.Contains(err.Error(), "could not lock") {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// unset removes a setting from a config file, if it is there.
func (r *Repo) unset(file, key string) error {
	const notThere = 5
	if err := r.Run("config", "--file", file, "--unset-all", key); ExitStatus(err) != notThere {
		return err
	}
	return nil
}
