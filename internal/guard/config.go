package guard

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// The agent's config file includes a copy of the repository's settings first,
// and ours last. 'git config' writes between the two, because it adds to a
// section that exists, and no other section can override the last file's.
const (
	sharedConfig = "shared.gitconfig"
	lastConfig   = "wtfs.gitconfig"
)

func (g *Guard) ensureConfig() error {
	if text, err := g.private.Text("config"); err != nil || strings.Contains(text, lastConfig) {
		return err
	}
	format := "[core]\n\trepositoryformatversion = 0\n"
	if g.repo.ObjectFormat != "sha1" {
		format = "[extensions]\n\tobjectformat = " + g.repo.ObjectFormat + "\n[core]\n\trepositoryformatversion = 1\n"
	}
	return g.private.Put("config", "[include]\n\tpath = "+sharedConfig+"\n"+format+"\tbare = false\n[include]\n\tpath = "+lastConfig+"\n", 0o666)
}

// syncConfig rewrites the two included files and the hooks, if what they are
// made from has changed since this or an earlier hold.
func (g *Guard) syncConfig() error {
	home, _ := os.UserHomeDir()
	xdg, _ := os.UserConfigDir()
	private := GitDir(g.Home)
	sources := []string{
		g.repo.Path("config"), g.repo.Path("hooks"), g.Worktree.Admin + "/config.worktree",
		home + "/.gitconfig", xdg + "/git/config", private + "/config",
	}
	outputs := []string{private + "/" + sharedConfig, private + "/" + lastConfig, private + "/hooks/" + refsHook}
	before := gitwt.StampOf(sources...) + gitwt.Stamp(g.Inside+g.lastSettings(""))
	if before+gitwt.StampOf(outputs...) == g.ledger.Config {
		return nil
	}
	settings, hooksPath, err := g.readSettings()
	if err != nil {
		return err
	}
	err = errors.Join(
		g.private.Put(sharedConfig, formatSettings(settings), 0o666),
		g.writeHooks(hooksPath),
		g.private.Put(lastConfig, g.lastSettings(hooksPath), 0o666))
	if err != nil {
		return err
	}
	g.ledger.Config, g.ledger.dirty = before+gitwt.StampOf(outputs...), true
	return g.ledger.save()
}

func (g *Guard) lastSettings(hooksPath string) string {
	text := "[core]\n"
	if hooksPath != "" {
		text += "\thooksPath = " + gitwt.Quote(g.Inside+"/git/"+relayDir) + "\n"
	}
	if g.Container {
		text += "\tsharedRepository = 0666\n"
	}
	return text
}

type setting struct{ scope, key, value string }

func listSettings(git gitwt.Git, options ...string) (settings []setting, err error) {
	fields, err := git.Fields(append([]string{"config", "-z", "--list", "--show-scope"}, options...)...)
	for ; len(fields) >= 2; fields = fields[2:] {
		key, value, hasValue := strings.Cut(fields[1], "\n")
		if !hasValue {
			value = "true"
		}
		settings = append(settings, setting{fields[0], key, value})
	}
	return settings, err
}

// readSettings returns what git would set in the worktree and not in the private
// dir, and the core.hooksPath that the agent's git would otherwise follow.
func (g *Guard) readSettings() (settings []setting, hooksPath string, err error) {
	all, err := listSettings(g.Worktree.Git())
	if err != nil {
		return nil, "", err
	}
	// The user's global config may have settings for this repository's path
	// alone, such as an email address for work.
	anywhere, _ := listSettings(gitwt.Git{}.Env("GIT_DIR=" + os.DevNull))
	for _, s := range all {
		if s.key == "core.hookspath" {
			hooksPath = s.value
		}
		identity := g.Container && (s.key == "user.name" || s.key == "user.email")
		if (identity || !slices.Contains(anywhere, s)) && !describesLayout(s.key) {
			settings = append(settings, s)
		}
	}
	// Git parses the agent's file here, and acts on none of it.
	text, err := g.private.Text("config")
	own, _ := gitwt.Git{}.Env("GIT_DIR="+os.DevNull).Input(text+"\n").Fields("config", "-z", "--no-includes", "--file", "-", "--get", "core.hooksPath")
	if len(own) > 0 && !strings.HasSuffix(own[0], relayDir) { // some tools write back what they read
		hooksPath = own[0]
	}
	if rest, ok := strings.CutPrefix(hooksPath, "~/"); ok {
		hooksPath = filepath.Join(os.Getenv("HOME"), rest)
	} else if rest, ok := strings.CutPrefix(hooksPath, g.repo.CommonDir+"/"); ok {
		hooksPath = g.Inside + "/repo/" + rest
	}
	return settings, hooksPath, err
}

func describesLayout(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"include", "includeif", "extensions"}, section) ||
		slices.Contains([]string{"core.repositoryformatversion", "core.bare", "core.worktree"}, key)
}

func formatSettings(settings []setting) string {
	var text strings.Builder
	for _, s := range settings {
		dot := strings.LastIndexByte(s.key, '.')
		if dot < 0 {
			continue
		}
		section, subsection, hasSubsection := strings.Cut(s.key[:dot], ".")
		if hasSubsection {
			section += " " + gitwt.Quote(subsection)
		}
		text.WriteString("[" + section + "]\n\t" + s.key[dot+1:] + " = " + gitwt.Quote(s.value) + "\n")
	}
	return text.String()
}
