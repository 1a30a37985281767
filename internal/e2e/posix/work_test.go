package posix_test

import (
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMakeBuildsOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Commit(r.Dir, map[string]string{
		"src/a.c":  "extern int b;\nint main(void) { return b; }\n",
		"Makefile": "program: src/a.o src/b.o\n\t@echo link; cc -o $@ $^\n%.o: %.c\n\t@echo $<; cc -c -o $@ $<\n",
	})
	top := r.Sandbox("s")
	rig.Equal(t, "the first make", r.Sh(top, "make -s; ./program"), "src/a.c\nsrc/b.c\nlink")
	rig.Equal(t, "the second", r.Sh(top, "make -s"), "")
	remount(r)
	rig.Equal(t, "after a remount", r.Sh(top, "make -s; ./program"), "")
	rig.Equal(t, "after an edit under run", r.WTFS("run", "s", "--", "sh", "-c", "echo 'int b = 3;' >src/b.c; make -s; make -s"), "src/b.c\nlink")
	rig.Equal(t, "at the public path again", r.Sh(top, "make -s; ./program || echo $?"), "3")
}

func TestTools(t *testing.T) {
	cases{"SQLiteWAL": sqliteWAL}.run(t, public, owner)
}

// Each row holds the count of those before it, which takes working locks and a
// coherent shared mapping of the WAL's index.
func sqliteWAL(t *testing.T, dir string) {
	got := sh(t, dir, `
		sqlite3 db 'pragma journal_mode=wal; create table t(writer, seen, padding)'
		write() {
			yes "begin immediate; insert into t select $1, count(*), randomblob(5000) from t; commit;" | head -n 300 |
				sqlite3 -bail -cmd '.timeout 60000' -cmd 'pragma synchronous=normal' db
		}
		write 1 & write 2
		wait $!
		sqlite3 db 'pragma integrity_check; select count(distinct seen), max(seen), sum(writer) from t'`)
	rig.Equal(t, "the database", got, "wal\nok\n600|599|900")
}

// Each step leaves the worktree clean for the next.
var gitWork = []struct{ name, script, want string }{
	{"rebase", `
		git checkout -q --detach; echo theirs >README; git mv src source; git commit -qam theirs; onto=$(git rev-parse HEAD)
		git checkout -q -; echo ours >README; git commit -qam ours; echo 'int c2;' >>src/lib/c.c; git commit -qam c2
		git rebase $onto >/dev/null || git status --porcelain
		echo both >README; git add README; git rebase --continue >/dev/null
		cat README source/lib/c.c; test ! -e src; git log -3 --format=%s`,
		"UU README\nboth\nint c;\nint c2;\nc2\nours\ntheirs"},
	{"stash", `
		echo BOTH >README; echo new >source/new; rm source/a.c
		git stash -qu; git status --porcelain; cat README
		git stash pop -q; git status --porcelain; git add -A; git commit -qm stashed`,
		"both\n M README\n D source/a.c\n?? source/new"},
	{"bisect", `
		for n in 1 2 3 4 5 6 7 8; do echo $n >number; git add number; git commit -qm "number $n"; done
		git bisect start HEAD HEAD~7 >/dev/null; git bisect run sh -c 'test $(cat number) -lt 6' >/dev/null
		git log -1 --format=%s refs/bisect/bad; git bisect reset >/dev/null; cat number`,
		"number 6\n8"},
	{"clean", `
		mkdir -p build/deep junk/deep; touch build/deep/x junk/deep/x source/a.o
		git clean -fd; git clean -fdx; ls`,
		"Removing junk/\nRemoving build/\nRemoving source/a.o\nREADME\nnumber\nsource"},
	{"gc", `git gc -q --prune=now; git fsck --no-dangling; git reset -q --hard HEAD~12; cat src/b.c`, "int b;"},
}

func TestGitWork(t *testing.T) {
	if here == "" {
		t.Parallel()
		rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
			t.Parallel()
			r.Init()
			// One after the other, since gc --prune=now is unsafe beside any writer.
			rerun(t, r, public)
			rerun(t, r, owner)
		})
		return
	}
	for _, step := range gitWork {
		t.Run(step.name, func(t *testing.T) {
			rig.Equal(t, "output", sh(t, ".", step.script), step.want)
			rig.Equal(t, "status", sh(t, ".", "git status --porcelain"), "")
		})
	}
}
