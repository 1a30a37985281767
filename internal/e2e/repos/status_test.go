package repos

import (
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func changes(r *rig.Repo) int {
	r.T.Helper()
	return rig.JSON[[]api.Sandbox](r, "list")[0].Changes
}

func TestStatusFollowsRulesOutsideTheSandbox(t *testing.T) {
	const notes, named = "echo mine >notes", `echo notes >"$B/rules" && `
	for name, c := range map[string]struct{ setup, edit, reveal string }{
		"the default file": {"mkdir -p ~/.config/git && echo notes >~/.config/git/ignore", notes, "rm ~/.config/git/ignore"},
		"a named file":     {named + `ln -s rules "$B/link" && git config --global core.excludesFile "$B/link"`, notes, `: >"$B/rules"`},
		"the setting":      {named + `git config --global core.excludesFile "$B/rules"`, notes, "git config --global --unset core.excludesFile"},
		"a new config file": {
			"mkdir -p ~/.config/git && echo notes >~/.config/git/ignore", notes, "git config -f ~/.config/git/config core.excludesFile /dev/null",
		},
		"a conditional setting": {
			named + `git config -f "$B/tasks" core.excludesFile "$B/rules" && git config 'includeIf.onbranch:task/**.path' "$B/tasks"`, notes, `: >"$B/rules"`,
		},
		"the worktree's setting": {
			named + "git config extensions.worktreeConfig true", `git config --worktree core.excludesFile "$B/rules" && ` + notes, `: >"$B/rules"`,
		},
		"a submodule's setting": {
			named + `(start ../lib) && git submodule -q add ../lib lib && save && git -C lib config core.excludesFile "$B/rules"`, "cd lib && " + notes, `: >"$B/rules"`,
		},
		"a path that git expands": {named + `git config core.excludesFile "%(prefix)/../../../../../../..$B/rules"`, notes, `: >"$B/rules"`},
		"info/exclude":            {"echo notes >.git/info/exclude", notes, ": >.git/info/exclude"},
		"file modes":              {"git config core.fileMode false", "chmod +x README", "git config core.fileMode true"},
	} {
		for _, state := range []string{"mount", "unmount"} {
			t.Run(name+"/"+state, func(t *testing.T) {
				r := newRepo(t, c.setup)
				script(r, r.Sandbox("a"), c.edit)
				r.WTFS(state, "a")
				rig.Equal(t, "changes before", changes(r), 0)
				script(r, r.Dir, c.reveal)
				r.Fails(3, "1 uncommitted file", "rm", "a")
				rig.Equal(t, "changes after", changes(r), 1)
			})
		}
	}
}

func TestStatusIsKeptWhileItsRulesStay(t *testing.T) {
	r := newRepo(t, "")
	r.Setenv("GIT_TRACE", r.Base+"/trace")
	rig.Write(t, r.Sandbox("a")+"/notes", "mine\n")
	want := func(when string, runs int) {
		t.Helper()
		rig.Equal(t, "changes "+when, changes(r), 1)
		rig.Equal(t, "runs of git status "+when, strings.Count(rig.Read(t, r.Base+"/trace"), "git status"), runs)
	}
	want("at first", 1)
	r.Git(r.Dir, "config", "branch.main.remote", "origin")
	want("after a branch has got an upstream", 1)
	r.WTFS("unmount", "a")
	r.WTFS("daemon", "stop")
	want("when parked", 1)
	rig.Write(t, r.Base+"/home/.config/git/ignore", "other\n")
	want("with a new rule", 2)
	r.WTFS("daemon", "stop")
	want("with that rule again", 2)
}
