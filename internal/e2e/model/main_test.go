// Package model_test does the same random things to a sandbox and to a plain
// checkout, and wants the same results, trees and git status from both.
//
// The run is short and seeded. rapid's flags make it longer or different:
// -rapid.checks, -rapid.steps and -rapid.seed.
package model_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"checks": "4", "steps": "100", "seed": "1", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
	rig.Main(m)
}

func TestSandboxIsLikeACheckout(t *testing.T) {
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		t.Parallel()
		// Fixed dates give the same commits the same ids on both sides.
		r.Setenv("GIT_AUTHOR_DATE", "1700000000 +0000")
		r.Setenv("GIT_COMMITTER_DATE", "1700000000 +0000")
		r.Git(r.Base, "init", "-q", r.Dir)
		rig.Must(t, os.Symlink("a/f", r.Dir+"/h"))
		r.Commit(r.Dir, map[string]string{
			".gitignore": "*.o\n", "f": "one\n", "g": "two\n", "a/f": "six\n", "a/g": "", "a/a/f": "one\n", "a/b/g": "ten\n",
			"b/f": "two\n", "b/a/h": strings.Repeat("long\n", 3000),
		})
		w := &world{r: r, done: map[string]int{}}
		rapid.Check(t, w.run)
		t.Logf("operations that succeeded: %v", w.done)
	})
}
