package guard

import (
	"cmp"
	"errors"
	"os"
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
	before := gitwt.StampOf(private+"/config") + gitwt.Stamp(g.Inside+g.lastSettings("")) +
		gitwt.StampThrough(g.repo.Path("config"), g.repo.Path("hooks"), g.Worktree.Admin+"/config.worktree", home+"/.gitconfig", xdg+"/git/config")
	stamp := func() gitwt.Stamp {
		return before + gitwt.StampThrough(g.ledger.Sources...) +
			gitwt.StampOf(private+"/"+sharedConfig, private+"/"+lastConfig, private+"/hooks/"+refsHook)
	}
	if stamp() == g.ledger.Config {
		return nil
	}
	config, err := g.Worktree.Git().Config()
	if err != nil {
		return err
	}
	hooksPath, err := g.hooksPath(config)
	if err != nil {
		return err
	}
	err = errors.Join(
		g.private.Put(sharedConfig, g.sharedSettings(config), 0o666),
		g.writeHooks(hooksPath),
		g.private.Put(lastConfig, g.lastSettings(hooksPath), 0o666))
	if err != nil {
		return err
	}
	g.ledger.Sources = config.Files
	g.ledger.Config, g.ledger.dirty = stamp(), true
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

// sharedSettings returns what git would set in the worktree and not in the private dir.
func (g *Guard) sharedSettings(config gitwt.Config) string {
	var text strings.Builder
	anywhere := settingsAnywhere(config)
	for _, s := range config.Settings {
		identity := g.Container && (s.Key == "user.name" || s.Key == "user.email")
		if (identity || !slices.Contains(anywhere, s)) && strings.Contains(s.Key, ".") && !describesLayout(s.Key) {
			text.WriteString(s.String())
		}
	}
	return text.String()
}

// nowhere runs git outside any repository.
var nowhere = gitwt.Git{}.Env("GIT_DIR=" + os.DevNull)

// settingsAnywhere returns those of a worktree's settings that hold in any repository.
func settingsAnywhere(config gitwt.Config) []gitwt.Setting {
	general := slices.DeleteFunc(slices.Clone(config.Settings), func(s gitwt.Setting) bool { return s.Scope == "local" || s.Scope == "worktree" })
	if !slices.ContainsFunc(general, func(s gitwt.Setting) bool { return strings.HasPrefix(s.Key, "includeif.") }) {
		return general
	}
	// Some may be for this repository's path alone, such as an email address for work.
	config, _ = nowhere.Config() // if that fails, the agent gets a copy of them all
	return config.Settings
}

// hooksPath returns the core.hooksPath that the agent's git would follow but for ours.
func (g *Guard) hooksPath(config gitwt.Config) (string, error) {
	own, err := g.ownHooksPath()
	return g.inside(gitwt.ExpandHome(cmp.Or(own, config.Get("core.hookspath")))), err
}

// ownHooksPath returns the core.hooksPath that the agent has set, or "".
func (g *Guard) ownHooksPath() (string, error) {
	text, err := g.private.Text("config")
	if !strings.Contains(strings.ToLower(text), "hookspath") {
		return "", err
	}
	// Git parses the agent's file here, and acts on none of it.
	own, _ := nowhere.Input(text+"\n").Fields("config", "-z", "--no-includes", "--file", "-", "--get", "core.hooksPath")
	if len(own) == 0 || strings.HasSuffix(own[0], relayDir) { // some tools write back what they read
		return "", nil
	}
	return own[0], nil
}

func describesLayout(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"include", "includeif", "extensions"}, section) ||
		slices.Contains([]string{"core.repositoryformatversion", "core.bare", "core.worktree"}, key)
}
