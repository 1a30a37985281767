package agents_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

const settingsFile = ".claude/settings.local.json"

func createEvent(cwd, name string) string { return event("WorktreeCreate", cwd, "name", name) }

func removeEvent(cwd, path string) string { return event("WorktreeRemove", cwd, "worktree_path", path) }

func event(kind, cwd, key, value string) string {
	text, _ := json.Marshal(map[string]any{"session_id": "s", "transcript_path": "/t", "new": []int{1}, "hook_event_name": kind, "cwd": cwd, key: value})
	return string(text)
}

// hook runs the hook in dir, with this process as its agent.
func hook(r *rig.Repo, dir, input string) rig.Result {
	return r.Try(dir, "sh", "-c", `printf %s "$1" | wtfs hook claude`, "sh", input)
}

// mustHook runs the hook far from the repository, and returns what it prints.
func mustHook(r *rig.Repo, input string) string {
	r.T.Helper()
	result := hook(r, "/", input)
	if result.Code != 0 {
		r.T.Fatalf("hook %s: exit status %d: %s", input, result.Code, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

func TestInitKeepsSettingsAndStatusAndItsCommandWorks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	name := filepath.Join(r.Dir, settingsFile)
	rig.Write(t, name, `{"permissions": {"allow": ["Bash(ls)"]}}`)
	rig.Must(t, os.Chmod(name, 0o600))
	rig.Contains(t, "init", r.Run(r.Dir+"/src", "wtfs", "init", "claude"), "wtfs run NAME -- claude")
	first := rig.Read(t, name)
	rig.Contains(t, "settings", first, "Bash(ls)")
	rig.Equal(t, "mode", r.Run(r.Dir, "stat", "-c%a", name), "600")
	rig.Equal(t, "status", r.Git(r.Dir, "status", "--porcelain"), "")
	rig.Equal(t, "state directory", rig.Exists(r.Dir+"/.git/wtfs"), false)

	exclude := rig.Read(t, r.Dir+"/.git/info/exclude")
	rig.Contains(t, "init from a sandbox", r.Run(r.Sandbox("a"), "wtfs", "init", "claude"), name+" already")
	rig.Equal(t, "settings after a second run", rig.Read(t, name), first)
	rig.Equal(t, "exclude after a second run", rig.Read(t, r.Dir+"/.git/info/exclude"), exclude)

	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	rig.Must(t, json.Unmarshal([]byte(first), &settings))
	fire := func(kind, input string) string {
		return r.Run("/", "sh", "-c", `printf %s "$1" | `+settings.Hooks[kind][0].Hooks[0].Command, "sh", input)
	}
	path := fire("WorktreeCreate", createEvent(r.Dir, "b"))
	rig.Equal(t, "README", rig.Read(t, path+"/README"), "read me\n")
	fire("WorktreeRemove", removeEvent(r.Dir, path))
	rig.Equal(t, "directory after removal", rig.Exists(path), false)
}

func TestInitLeavesBrokenSettingsAndFollowsLinks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	target, name := r.Base+"/dotfiles/claude.json", filepath.Join(r.Dir, settingsFile)
	rig.Write(t, target, "{\n\"a\": 1,\n}")
	r.Sh(r.Dir, "mkdir .claude; ln -s "+target+" "+settingsFile)
	r.Fails(1, "line 3", "init", "claude")
	rig.Equal(t, "broken settings", rig.Read(t, name), "{\n\"a\": 1,\n}")

	rig.Write(t, target, "")
	r.Run(r.Dir, "env", "PATH=/usr/bin:/bin", rig.Binary, "init", "claude")
	if _, err := os.Stat("/usr/bin/wtfs"); err != nil {
		rig.Contains(t, "the command for a wtfs that is not on PATH", rig.Read(t, target), rig.Binary+" hook claude")
	}
	rig.Equal(t, "link", r.Run(r.Dir, "readlink", name), target)
	rig.Equal(t, "status", r.Git(r.Dir, "status", "--porcelain"), "")
}

func TestRemoveDeletesWithoutWorkAndParksWithIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	idle := mustHook(r, createEvent(r.Dir+"/src", "idle"))
	rig.Equal(t, "path", idle, r.Dir+".wtfs/idle")
	rig.Equal(t, "reopened path", mustHook(r, createEvent(r.Dir, "idle")), idle)
	r.Commit(idle, map[string]string{"parent": "x"})
	busy := mustHook(r, createEvent(idle+"/src", "busy"))
	rig.Equal(t, "a sibling's path", busy, r.Dir+".wtfs/busy")
	rig.Equal(t, "the parent's commit", rig.Read(t, busy+"/parent"), "x")
	r.Git(idle, "reset", "-q", "--hard", "main")
	rig.Write(t, busy+"/notes", "work")

	for range 2 {
		for _, path := range []string{idle, busy} {
			if result := hook(r, r.Base, removeEvent(path, path+"/")); result.Code != 0 || result.Stdout != "" || rig.Exists(path) {
				t.Fatalf("remove %s: got %+v, and the directory exists: %v", path, result, rig.Exists(path))
			}
		}
	}
	rig.Equal(t, "states", fmt.Sprint(r.States()), "map[busy:parked]")
	rig.Equal(t, "branches", r.Git(r.Dir, "branch", "--format=%(refname:short)"), "main\ntask/busy")
	rig.Equal(t, "reopened from its own missing directory", mustHook(r, createEvent(busy+"/src", "busy")), busy)
	rig.Equal(t, "work", rig.Read(t, busy+"/notes"), "work")
}

func TestHookFindsTheRepositoryWhenDirectoriesHaveGone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Git(r.Dir, "config", "wtfs.root", r.Base+"/elsewhere")
	a := mustHook(r, createEvent(r.Dir+"/deleted/long/ago", "a"))
	rig.Equal(t, "create from the hook's own directory", hook(r, r.Dir, createEvent(r.Base+"/elsewhere/gone", "b")).Stdout, r.Base+"/elsewhere/b\n")
	c := mustHook(r, createEvent(r.Dir, "c"))

	rig.Equal(t, "remove from inside, and create from where that was",
		r.Run(a, "sh", "-ec", `echo "$1" | wtfs hook claude; test ! -e "$3"; echo "$2" | wtfs hook claude`, "sh", removeEvent("/gone", a), createEvent(r.Dir, "a"), a), a)
	mustHook(r, removeEvent("/gone", a))
	r.KillDaemon()
	mustHook(r, removeEvent("/gone", c))
	r.WTFS("daemon", "stop")
	r.Setenv("CLAUDE_PROJECT_DIR", r.Dir)
	mustHook(r, removeEvent("/gone", r.Base+"/elsewhere/b"))
	rig.Equal(t, "sandboxes left", len(r.States()), 0)
	r.Git(r.Base, "init", "-q", "dotfiles")
	rig.Equal(t, "below another repository", mustHook(r, createEvent(r.Base+"/dotfiles/gone", "a")), a)
}

func TestHookTakesAnyName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	seen := map[string]bool{}
	for _, name := range []string{"fix login?", "fix login!", "../../up", "-rf", "a\nb\x1b[2J", strings.Repeat("é", 300)} {
		path := mustHook(r, createEvent(r.Dir, name))
		if filepath.Dir(path) != r.Dir+".wtfs" || seen[path] || !rig.Exists(path+"/README") {
			t.Errorf("name %q: got %q, want a new sandbox in the root", name, path)
		}
		seen[path] = true
	}
	if path := mustHook(r, createEvent(r.Dir, "fix login?")); !seen[path] {
		t.Errorf("the same name again: got the new sandbox %q", path)
	}
}

func TestHookRefusesBadInputAndOthersDirectories(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, input := range []string{"", "[]", "{", `{"hook_event_name":"Stop"}`, createEvent(r.Dir, ""), removeEvent(r.Dir, "relative")} {
		if result := hook(r, r.Dir, input); result.Code != 2 || result.Stdout != "" || !strings.Contains(result.Stderr, "wtfs init claude") {
			t.Errorf("input %q: got %+v, want a usage error", input, result)
		}
	}
	rig.Contains(t, "outside a repository", hook(r, r.Base, createEvent(r.Base, "a")).Stderr, "not in a git repository")
	r.Git(r.Dir, "worktree", "add", "-q", r.Base+"/theirs")
	rig.Equal(t, "removing a plain worktree", hook(r, r.Dir, removeEvent(r.Dir, r.Base+"/theirs")).Code, 3)
	rig.Equal(t, "its file", rig.Read(t, r.Base+"/theirs/README"), "read me\n")
	mustHook(r, "\ufeff"+removeEvent(r.Dir, r.Base+"/never")+"\r\n")
	rig.Equal(t, "state directory", rig.Exists(r.Dir+"/.git/wtfs"), false)
}

const agentRole = "be-an-agent"

// beAgent stands in for Claude Code. It answers each line of its input with one.
func beAgent() int {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var out []byte
		var err error
		switch verb, argument, _ := strings.Cut(in.Text(), " "); verb {
		case "cd":
			err = os.Chdir(argument)
		case "write":
			err = os.WriteFile(argument, nil, 0o666)
		case "sh":
			out, err = exec.Command("sh", "-c", argument).Output()
		}
		fmt.Println(strings.TrimSpace(string(out)), err == nil)
	}
	return 0
}

func TestAgentWritesToItsSandboxesAndPruneWaitsForIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	stranger := r.Sandbox("stranger")
	self, err := os.Executable()
	rig.Must(t, err)
	agent := r.Command(r.Dir, self, agentRole)
	in, err := agent.StdinPipe()
	rig.Must(t, err)
	pipe, err := agent.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, agent.Start())
	defer in.Close()
	out := bufio.NewScanner(pipe)
	do := func(order string) string {
		fmt.Fprintln(in, order)
		out.Scan()
		return strings.TrimSpace(out.Text())
	}
	root := r.Dir + ".wtfs/"
	for _, name := range []string{"home", "worked"} {
		rig.Equal(t, "hook", do("sh echo '"+createEvent(r.Dir, name)+"' | wtfs hook claude"), root+name+" true")
	}
	do("cd " + root + "home")
	rig.Equal(t, "the agent writes to its other sandbox", do("write "+root+"worked/new"), "true")
	rig.Equal(t, "its child does", do("sh touch "+root+"worked/child"), "false")
	rig.Equal(t, "it writes to a stranger's", do("write "+stranger+"/new"), "false")
	do("cd /")

	r.Git(r.Dir, "config", "wtfs.cleanupPeriodDays", "0")
	r.WTFS("prune")
	rig.Equal(t, "while the agent lives", r.States()["home"], api.Mounted)
	r.Git(r.Dir, "config", "--unset", "wtfs.cleanupPeriodDays")
	rig.Must(t, in.Close())
	rig.Must(t, agent.Wait())
	r.WTFS("prune")
	rig.Equal(t, "after it has ended", fmt.Sprint(r.States()), "map[stranger:mounted worked:mounted]")
}
