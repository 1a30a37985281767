package repos

import (
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// lfsSubmodule has lib, whose remote is $B/origin.
const lfsSubmodule = lfsOrigin + `start repo && git submodule -q add "file://$B/origin" lib && save
`

func TestLFSFilesCommittedInASubmoduleAreNotLost(t *testing.T) {
	const (
		commit = "cd lib && git checkout -qb more && seq 7 >dropped.bin && git add . && git rm -qf dropped.bin && seq 70000 >big.bin && git commit -qam more"
		push   = " && git push -q origin more"
	)
	for name, in := range map[string]func(r *rig.Repo, script string){
		"unconfined": func(r *rig.Repo, script string) { r.Sh(r.WTFS("path", "a"), script) },
		"confined":   func(r *rig.Repo, script string) { r.WTFS("run", "a", "--", "sh", "-ec", script) },
	} {
		start := func(t *testing.T) (*rig.Repo, string) {
			t.Parallel()
			r := rig.Empty(t)
			script(r, r.Base, lfsSubmodule)
			return r, r.Sandbox("a") + "/lib"
		}
		t.Run(name+"/fetched", func(t *testing.T) {
			r, lib := start(t)
			in(r, commit)
			fork := r.WTFS("fork", "a", "b")
			r.Sh(fork+"/lib", "rm big.bin && git restore big.bin && grep -qx 70000 big.bin")
			r.Sh(lib, "git -C .. commit -qam update")
			r.WTFS("merge", "a", "--no-gate")

			r.Git(r.Dir+"/lib", "fetch", "-q", lib, "more:more")
			r.Fails(3, `1 Git LFS file in submodule "lib"`, "rm", "a", "--purge")
			r.Git(r.Dir+"/lib", "lfs", "fetch", "--all", "file://"+lib, "more")
			r.WTFS("rm", "a", "--purge")
			r.Sh(r.Dir+"/lib", "git checkout -q more && grep -qx 70000 big.bin")
		})
		t.Run(name+"/pushed", func(t *testing.T) {
			r, lib := start(t)
			in(r, commit+push)
			r.Sh(lib, "git -C .. commit -qam update")
			r.Git(r.Dir+"/lib", "fetch", "-q")
			r.WTFS("merge", "a", "--no-gate")
			rig.Equal(t, "sandboxes", len(r.States()), 0)
			r.Sh(r.Dir, "git submodule -q update && grep -qx 70000 lib/big.bin")
		})
	}
}
