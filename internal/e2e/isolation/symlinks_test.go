package isolation_test

import (
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestHooksThatAreSymlinksRunUnderConfinement(t *testing.T) {
	t.Parallel()
	for name, link := range map[string]string{
		"each hook":     "ln -s ../../tools/commit-msg ../../tools/reference-transaction .git/hooks",
		"the directory": "rm -r .git/hooks; ln -s ../tools .git/hooks",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Commit(r.Dir, map[string]string{
				"tools/commit-msg":            "#!/bin/sh\necho hooked >>$1\n",
				"tools/reference-transaction": "#!/bin/sh\n! grep -q forbidden\n",
			})
			r.Sh(r.Dir, "chmod +x tools/*; git commit -qam hooks; "+link)
			r.Sandbox("a")
			got := agent(r, "a", "git commit -q --allow-empty -m mine; git log -1 --format=%s; git branch forbidden 2>/dev/null || echo refused")
			rig.Equal(t, "what the hooks did", got, "mine hooked\nrefused")
		})
	}
}

func TestWorkIsPublishedThroughSymlinksInTheGitDir(t *testing.T) {
	t.Parallel()
	const lfsObject = "lfs/objects/00/00/0000000000000000000000000000000000000000000000000000000000000000"
	for _, name := range []string{"objects", "lfs", "info", "info/exclude"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Sh(r.Dir, "mkdir .git/lfs; echo junk >>.git/info/exclude; mv .git/"+name+" ../moved; ln -sr ../moved .git/"+name)
			r.Sandbox("a")
			agent(r, "a", `touch junk new; git add -A; git commit -qm mine
				object=$(git rev-parse --git-dir)/`+lfsObject+`; mkdir -p "${object%/*}"; echo large >"$object"`)
			rig.Equal(t, "the commit", r.Git(r.Dir, "show", "--format=%s", "--name-only", "task/a"), "mine\n\nnew")
			rig.Equal(t, "the LFS object", rig.Read(t, r.Dir+"/.git/"+lfsObject), "large\n")
		})
	}
}

func TestSettingsReachTheAgentFromEveryFileThatHasThem(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sh(r.Dir, `git config include.path ../../team; git config -f ../dotfile tool.linked 1; ln -s "$PWD/../dotfile" ../link
		git config --add include.path ../../link`)
	r.Sandbox("a")
	agent(r, "a", "git status -s")
	for _, c := range [][2]string{{"team", "tool.created"}, {"team", "tool.edited"}, {"dotfile", "tool.linked"}} {
		r.Git(r.Dir, "config", "-f", "../"+c[0], c[1], "new")
		rig.Equal(t, c[1], agent(r, "a", "git config "+c[1]+" || true"), "new")
	}
}
