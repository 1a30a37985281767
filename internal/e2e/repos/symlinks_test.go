package repos

import (
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestAgentSeesRefsMoveBehindSymlinks(t *testing.T) {
	for name, move := range map[string]string{
		"refs":        "git update-ref refs/heads/other main",
		"refs/heads":  "git update-ref refs/heads/other main",
		"packed-refs": `sed -i "s/$(git rev-parse other)/$(git rev-parse main)/" "$B/moved"`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepo(t, "git branch other && echo two >>README && save && git pack-refs --all && mv .git/"+name+" ../moved && ln -sr ../moved .git/"+name)
			r.Sandbox("a")
			// The pause lets the stamps grow old enough to be kept.
			agent := r.Start(r.Dir, "wtfs", "run", "a", "--", "sh", "-ec", `sleep 0.1; git status -s; sleep 0.1; git status -s; echo ready
				until test -e "$0/go"; do sleep 0.02; done; echo "at $(git log -1 --format=%s other)."`, r.Base+"/home")
			agent.Await(t, "ready")
			script(r, r.Dir, move+" && touch ~/go")
			rig.Equal(t, "the agent's exit status", agent.Wait(), 0)
			rig.Contains(t, "what it saw", agent.Output(), "at change.")
		})
	}
}
