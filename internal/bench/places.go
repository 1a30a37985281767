package main

import (
	"log"
	"os"
	"os/exec"
	"slices"
)

// The places where work can be done on a copy of the repository's files.
const (
	native    = "git worktree"
	overlay   = "fuse-overlayfs"
	underRun  = "wtfs run"
	public    = "wtfs, public path"
	view      = "wtfs view"
	container = "wtfs container"
)

// In every shell $W is a scratch directory beside the repository. Commands that
// set up run in the main checkout.
const (
	mountOverlay = `mkdir -p $W/$O/upper $W/$O/work $W/$O/merged; fuse-overlayfs -o lowerdir=$PWD,upperdir=$W/$O/upper,workdir=$W/$O/work $W/$O/merged 2>/dev/null`

	podman = `podman --runtime runc --log-level error --storage-driver vfs --root $W/podman --cgroup-manager cgroupfs --events-backend none`

	// The container has the host's programs, so that it runs the same ones. Afterwards
	// rootless podman would keep a process, and files that belong to other users.
	enterContainer = `mkdir -p $W/rootfs; for d in bin lib lib64; do ln -sfn usr/$d $W/rootfs/$d; done
		trap '[ $(id -u) = 0 ] || { ` + podman + ` unshare rm -rf $W/rootfs $W/podman; ` + podman + ` system migrate; }' EXIT
		` + podman + ` run -i --rm --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 -v /usr:/usr:ro -v $ARCHIVE:$ARCHIVE:ro -e ARCHIVE \
		$(wtfs container contained) --rootfs $W/rootfs sh`
)

var entrances = map[string]string{
	native:    `git worktree add -q -b bench/native $W/native; cd $W/native; sleep 1; git status >/dev/null; exec sh`,
	overlay:   `O=overlay; ` + mountOverlay + `; cd $W/$O/merged; exec sh`,
	underRun:  `wtfs new held >/dev/null; exec wtfs run held -- sh`,
	public:    `cd "$(wtfs new public)"; exec sh`,
	view:      `wtfs new viewed >/dev/null; cd "$(wtfs view viewed)"; exec sh`,
	container: `wtfs new contained >/dev/null; ` + enterContainer,
}

// reset leaves the repository as if neither wtfs nor this program had seen it.
const reset = `wtfs daemon stop --force >/dev/null
	for m in $W/*/merged; do [ ! -e $m ] || fusermount3 -uzq $m || :; done
	rm -rf $W "$PWD.wtfs" .git/wtfs .git/worktrees .worktreeinclude bench_modules; mkdir $W
	git for-each-ref --format='delete %(refname)' refs/wtfs refs/heads/task refs/heads/bench | git update-ref --stdin`

type bench struct {
	repo   string
	main   *shell // in the main checkout
	places map[string]*shell
}

func newBench(repo, archive string) *bench {
	if os.Setenv("W", repo+".work") != nil || os.Setenv("ARCHIVE", archive) != nil {
		log.Fatal("the paths cannot be put in the environment")
	}
	b := &bench{repo: repo, main: startShell(repo, "exec sh"), places: map[string]*shell{}}
	b.main.run(reset)
	return b
}

// in returns the same contender in each of some places, which are set up when first needed.
func (b *bench) in(c contender, places ...string) func() []contender {
	return func() (contenders []contender) {
		if len(b.places) == 0 {
			b.afresh()
		}
		for _, place := range places {
			if b.places[place] == nil {
				b.places[place] = startShell(b.repo, entrances[place])
				b.places[place].run("sync")
			}
			c.label, c.shell = place, b.places[place]
			contenders = append(contenders, c)
		}
		return contenders
	}
}

// outside returns contenders that run in the main checkout, after setup has.
func (b *bench) outside(setup string, contenders ...contender) func() []contender {
	return func() []contender {
		b.afresh()
		b.main.run(setup)
		contenders = slices.Clone(contenders)
		for i := range contenders {
			contenders[i].shell = b.main
		}
		return contenders
	}
}

func (b *bench) leavePlaces() {
	for place, s := range b.places {
		s.close()
		delete(b.places, place)
	}
}

func (b *bench) close() {
	b.leavePlaces()
	b.main.close() // it may have ended at a failure
	cmd := exec.Command("sh", "-ec", reset)
	cmd.Dir, cmd.Stderr = b.repo, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Printf("clean up: %v", err)
	}
}
