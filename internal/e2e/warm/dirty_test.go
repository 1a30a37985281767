package warm_test

import (
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

const everyKindOfChange = `
echo staged >README; git add README; echo unstaged >>README
chmod +x src/a.c; chmod +x run; git add run
rm src/b.c; git rm -q staged-gone; rm -r gone
git mv moved renamed
git rm -q --cached uncached
echo added >added; git add added; echo fleeting >fleeting; git add fleeting; rm fleeting
echo later >intended; git add -N intended
echo forced >forced.o; git add -f forced.o
mkdir -p new/deep; echo x >new/deep/file; chmod 700 new; echo private >'odd
name *'; chmod 600 odd*; : >empty; seq 300000 >big
ln -s nowhere dangling; ln -sfn src link; rm to-link; ln -s README to-link
rm to-dir; mkdir to-dir; echo x >to-dir/x; git add to-dir; echo x >to-dir.x
rm -r to-file; echo x >to-file; rm -r dir-to-link; ln -s src dir-to-link
git init -q clone; echo x >clone/x
`

func TestDirtyBringsEverythingAsItIsAndTouchesNothing(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		r.Init()
		r.Sh(r.Dir, "ln -s README link")
		r.Commit(r.Dir, map[string]string{
			"run": "r", "staged-gone": "s", "gone/deep/x": "g", "moved": "m", "uncached": "u", "to-link": "l", "to-dir": "d", "to-file/x": "f", "dir-to-link/a.c": "a",
		})
		r.Sh(r.Dir, everyKindOfChange+"touch src/lib/c.c")
		state := "stat -c '%i %z' .git/index; git stash list; git count-objects; git rev-parse HEAD"
		files, git := describe(t, r.Dir, withAll), r.Sh(r.Dir, state)

		dir := r.Sandbox("a", "--dirty")
		sameLines(t, "the main checkout", describe(t, r.Dir, withAll), files)
		rig.Equal(t, "its git state", r.Sh(r.Dir, state), git)
		sameTree(t, dir, r.Dir, withModes)
		rig.Equal(t, "status", status(r, dir), status(r, r.Dir))
		rig.Equal(t, "index", r.Git(dir, "ls-files", "--stage"), r.Git(r.Dir, "ls-files", "--stage"))
		r.Fails(3, "uncommitted", "rm", "a")
	})
}

func TestDirtyLeavesIgnoredFilesUnlessIncluded(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sh(r.Dir, "echo .env | tee -a .gitignore >.worktreeinclude; echo secret >.env; echo x >a.o")
	sameLines(t, "untracked files", untracked(r, r.Sandbox("a", "--dirty")), []string{".env", ".worktreeinclude"})
}

func TestDirtyBringsConflictsButRefusesHalfAMerge(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sh(r.Dir, "echo mine >README; git stash -q; git tag start; echo theirs >README; git commit -qam theirs; git stash apply || true")
	dir := r.Sandbox("a", "--dirty")
	rig.Contains(t, "status", status(r, dir), "u UU")
	rig.Equal(t, "status", status(r, dir), status(r, r.Dir))
	sameTree(t, dir, r.Dir, withModes)

	r.Sh(r.Dir, "git reset -q --hard; git checkout -qb side start; echo side >README; git commit -qam side; git merge main || true")
	r.Fails(3, "merge in progress", "new", "b", "--dirty")
	rig.Equal(t, "sandboxes", len(r.States()), 1)
}

func TestDirtyTakesTheWorktreeThatItIsRunIn(t *testing.T) {
	r := withMake(t)
	other := r.Base + "/other"
	r.Sh(r.Dir, "git worktree add -q ../other; echo 'int X;' >../other/src/a.c; make")
	r.Run(other, "wtfs", "new", "a", "--dirty")
	rig.Equal(t, "the build", rebuilt(r, "a"), "src/a.o app int X; int b; int c;")
}

func TestDirtyBringsWhatIsInSubmodules(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sh(r.Dir, "git clone -q . ../module; git submodule -q add ../module module; git commit -qm module")
	r.Sh(r.Dir+"/module", "git rm -q src/b.c; git commit -qm moved; echo staged >README; git add README; echo edit >src/a.c; echo new >new")
	dir := r.Sandbox("a", "--dirty")
	rig.Equal(t, "status", status(r, dir), status(r, r.Dir))
	rig.Equal(t, "the submodule", gitState(r, dir+"/module"), gitState(r, r.Dir+"/module"))
	sameTree(t, dir+"/module", r.Dir+"/module", withModes)

	r.Sh(r.Dir, "git submodule -q add ../module second")
	r.Fails(3, "commit its addition", "new", "b", "--dirty")
}
