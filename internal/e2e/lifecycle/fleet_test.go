package lifecycle_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestTwentyAgentsAtOnce(t *testing.T) {
	r := gated(t, `! grep -rq BROKEN work && git rev-parse HEAD >>$HOME/passed`)
	const commit = `mkdir -p work; echo "$WTFS_NAME $1" >work/$WTFS_NAME; git add -A; git commit -qm $WTFS_NAME; `
	scripts := map[string]string{
		"good":     commit + "wtfs merge $WTFS_NAME",
		"conflict": `echo $WTFS_NAME >README; ` + commit + "touch $HOME/$WTFS_NAME; until [ $(ls $HOME | grep -c conflict) = 4 ]; do sleep 0.05; done; wtfs merge $WTFS_NAME",
		"broken":   "set -- BROKEN; " + commit + "wtfs merge $WTFS_NAME",
		"killed":   commit + `echo "$WTFS_NAME draft" >draft; kill -9 $PPID; exec sleep 600`,
	}
	kinds := []string{"good", "conflict", "good", "broken", "killed"}
	var wg sync.WaitGroup
	results := make([]rig.Result, 20)
	name := func(i int) string { return fmt.Sprint(kinds[i%len(kinds)], i) }
	for i := range results {
		wg.Go(func() {
			results[i] = r.Try(r.Dir, "wtfs", "run", name(i), "--", "sh", "-ec", scripts[kinds[i%len(kinds)]])
		})
	}
	wg.Wait()

	passed := rig.Read(t, r.Base+"/home/passed")
	tips := strings.Fields(r.Git(r.Dir, "reflog", "--format=%H", "main"))
	for _, tip := range tips[:len(tips)-1] {
		rig.Contains(t, "commits that passed the gate", passed, tip)
	}
	rig.Equal(t, "merges", len(tips)-1, 8+1)

	states := r.States()
	for i, result := range results {
		name, kind := name(i), kinds[i%len(kinds)]
		landed := rig.Exists(r.Dir + "/work/" + name)
		if landed != (result.Code == 0) || landed == (states[name] != "") || kind != "conflict" && landed != (kind == "good") {
			t.Fatalf("%s: landed %v, state %q, %+v", name, landed, states[name], result)
		}
		if landed {
			continue
		}
		rig.Contains(t, "its commit", r.Git(r.Dir, "show", "task/"+name+":work/"+name), name)
		if kind == "killed" {
			rig.Equal(t, "its draft", rig.Read(t, r.Dir+".wtfs/"+name+"/draft"), name+" draft\n")
		}
		r.WTFS("rm", "--force", name)
	}
	rig.Equal(t, "leftovers", leftovers(r)+r.Git(r.Dir, "status", "--porcelain"), "")
	r.Git(r.Dir, "fsck", "--no-dangling")
}
