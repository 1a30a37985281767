package repos

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// A kind is a sort of repository.
type kind struct {
	name  string
	setup string // a script, run in an empty directory
	dir   string // where wtfs is run; "repo" by default
	main  string // the checkout that has the trunk; dir by default, and "-" for none
	umask string
	edit  string // a file to change; README by default

	// shows is a script that must succeed in the new sandbox. It proves that
	// the setup has had its effect.
	shows string

	// plainSetup is a script that the plain worktree needs before its files can be checked out.
	plainSetup string

	newestOnly bool
}

const (
	rot13 = `git config filter.secret.smudge 'tr a-z n-za-m' && git config filter.secret.clean 'tr a-z n-za-m' && git config filter.secret.required true
`
	origin = `(start origin && echo two >>README && save && git config uploadpack.allowFilter true && git config uploadpack.allowAnySHA1InWant true)
`
	lfsOrigin = `git lfs install --skip-repo >/dev/null
(start origin && git lfs track '*.bin' >/dev/null && seq 50000 >big.bin && seq 9 >src/small.bin && save)
`
	submodules = `(start inner) && (start lib && echo '*.c eol=crlf' >.gitattributes && git submodule -q add ../inner deep/inner && save)
start repo
git submodule -q add ../lib vendor/lib && git submodule -q update --init --recursive && save
`
)

var longDir = "a répertoire with spaces/" + strings.Repeat("long-", 24)

var kinds = []kind{
	{name: "text, eol, ident and encodings", edit: "run.bat", setup: `start repo
		printf '\357\273\277# rules\r\n\r\n[attr]dos text eol=crlf\r\n* text=auto\n*.bat dos\n*.id ident\n*.u16 text working-tree-encoding=UTF-16LE-BOM\n' >.gitattributes
		printf '*.c eol=crlf\nc.c -text\n' >src/.gitattributes
		printf 'a\nb\n' | tee run.bat >doc/x.bat && printf 'no newline' >same.bat && printf 'a\0\n' >src/binary.c
		printf '$Id$\n' >a.id && echo nothing >b.id && printf '\377\376h\0\n\0' >a.u16 && save 2>/dev/null`,
		shows: `grep -q "$(printf '\r')" run.bat src/a.c && grep -q 'Id: ' a.id && test $(wc -c <a.u16) = 6`},
	{name: "autocrlf, no symlinks and no file modes", setup: `start repo
		git config core.autocrlf true && git config core.symlinks false && git config core.fileMode false`,
		shows: `grep -q "$(printf '\r')" README && test ! -L link`},
	{name: "attributes outside the commit", setup: `start repo
		echo 'README text' >.git/info/attributes && git config core.eol crlf
		mkdir -p ~/.config/git && echo '*.c text' >~/.config/git/attributes`,
		shows: `grep -q "$(printf '\r')" README && grep -q "$(printf '\r')" src/a.c`},
	{name: "filters", edit: "keys/a.key", setup: "start repo\n" + rot13 + `
		mkdir .git/git-crypt && echo 'tr a-z n-za-m' >.git/git-crypt/key
		for way in smudge clean; do git config filter.secret.$way 'sh "$(git rev-parse --git-dir)/git-crypt/key"'; done
		printf '#!/bin/sh\nsed "s,@PATH@,$1,"\n' >.expand && chmod +x .expand
		git config filter.path.smudge './.expand %f' && git config filter.path.clean 'sed s,%f,@PATH@,'
		printf '*.key filter=secret\n*.in filter=path\n*.un filter=undefined\n' >.gitattributes
		mkdir keys && echo hunter >keys/a.key && echo @PATH@ | tee a.in b.in >c.un && save`,
		plainSetup: "ln -s ../../git-crypt .git/worktrees/plain/",
		shows:      `grep -q hunter keys/a.key && git show HEAD:keys/a.key | grep -q uhagre && grep -qx b.in b.in`},
	{name: "LFS in the local store", edit: "big.bin", setup: lfsOrigin + "mv origin repo", shows: "grep -qx 50000 big.bin"},
	{name: "LFS in a remote", setup: lfsOrigin + `GIT_LFS_SKIP_SMUDGE=1 git clone -q "file://$B/origin" repo`, shows: "grep -qx 50000 big.bin"},
	{name: "submodules", setup: submodules, shows: `grep -q "$(printf '\r')" vendor/lib/src/a.c && git -C vendor/lib/deep/inner fsck`},
	{name: "LFS in a submodule", setup: lfsSubmodule,
		shows: `wtfs run a -- sh -ec 'cd lib && rm big.bin && git restore big.bin' && grep -qx 50000 lib/big.bin`},
	{name: "LFS in a submodule's remote", setup: "export GIT_LFS_SKIP_SMUDGE=1\n" + lfsSubmodule,
		shows: `wtfs run a -- sh -ec 'cd lib && rm big.bin && git restore big.bin' && grep -qx 50000 lib/big.bin`},
	{name: "bare", dir: "repo.git", main: "-", setup: origin + "git clone -q --bare origin repo.git"},
	{name: "linked worktree", dir: "linked", main: "repo", setup: `start repo
		git worktree add -q ../linked && cd ../linked && echo here >linked && save`, shows: "test -f linked"},
	{name: "separate git dir and split index", setup: `start repo --separate-git-dir "$B/elsewhere"
		git config core.splitIndex true && git update-index --split-index`},
	{name: "shallow", setup: origin + `git clone -q --depth 1 "file://$B/origin" repo`, shows: `test $(git rev-list --count HEAD) = 1`},
	{name: "alternates and the user's own fsmonitor", setup: origin + `git clone -q --shared origin repo && cd repo
		git config extensions.worktreeConfig true && git config --worktree core.fsmonitor 'printf "token\0/\0" #'`,
		shows: "git config core.fsmonitor | grep -q wtfs"},
	{name: "treeless clone", main: "-", setup: origin + `git clone -q --bare --filter=tree:0 "file://$B/origin" repo`},
	{name: "sparse cone in a blobless clone", setup: origin + `git clone -q --sparse --filter=blob:none "file://$B/origin" repo
		git -C repo sparse-checkout set --sparse-index src/lib`,
		shows: `test ! -e doc && git rev-list --objects --missing=print HEAD | grep -q '^?'`},
	{name: "sparse patterns", setup: `start repo
		echo '*.c eol=crlf' >.gitattributes && save 2>/dev/null && git sparse-checkout set --no-cone /README '*.c' '!/src/a.c'`,
		shows: `test ! -e src/a.c && grep -q "$(printf '\r')" src/lib/c.c`},
	{name: "SHA-256", setup: `(start lib --object-format=sha256) && start repo --object-format=sha256
		printf '* text=auto\n*.c eol=crlf\n' >.gitattributes && git submodule -q add ../lib lib && save 2>/dev/null`, shows: "test -f lib/README"},
	{name: "reftable", newestOnly: true, setup: "export GIT_DEFAULT_REF_FORMAT=reftable\n" + submodules, shows: "test -f vendor/lib/README"},
	{name: "manyFiles and hooksPath", setup: `start repo
		git config feature.manyFiles true
		mkdir .hooks && echo .hooks >.git/info/exclude && git config core.hooksPath .hooks
		printf '#!/bin/sh\necho "$@" "${GIT_DIR-none}" >hook.o\n' >.hooks/post-checkout && chmod +x .hooks/*`,
		shows: `grep -q "^0* $(git rev-parse HEAD) 1 none" hook.o`},
	{name: "replace refs", setup: `start repo
		git replace HEAD:src/a.c "$(echo 'a longer replacement' | git hash-object -w --stdin)"
		git replace HEAD:src/lib HEAD:doc
		git replace HEAD "$(git commit-tree -m other "$(git ls-tree HEAD | grep -v empty | git mktree)")"
		git reset -q --hard`,
		shows: "grep -q longer src/a.c && test -f src/lib/manual && test ! -e empty"},
	{name: "odd paths and umask", dir: longDir, umask: "027", setup: "start '" + longDir + `'
		echo '*.txt eol=crlf' >.gitattributes && mkdir -- -d "$(printf 'd\377')"
		for name in 'new
line' "$(printf '\377')" -rf Twin twin ' ' ':(top)*' '"\' -d/x "$(printf 'd\377/x')" src src- "$(printf %0251d 0)"; do echo "$name" >"./$name.txt"; done
		save 2>/dev/null`,
		shows: `test "$(stat -c %a tool)" = 750 && grep -q "$(printf '\r')" ./-rf.txt`},
}

func TestEveryKindOfRepository(t *testing.T) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			if k.newestOnly {
				k.liveThrough(t, rig.NewestGit(t))
			} else {
				rig.EachGit(t, k.liveThrough)
			}
		})
	}
}

// liveThrough takes a kind through new, compare, edit, commit, run, merge and rm.
func (k kind) liveThrough(t *testing.T, r *rig.Repo) {
	r.Dir = filepath.Join(r.Base, cmp.Or(k.dir, "repo"))
	umask, edit, plain := "umask "+cmp.Or(k.umask, "022")+"\n", cmp.Or(k.edit, "README"), r.Base+"/plain"
	script(r, r.Base, umask+k.setup)

	sandbox := r.Sh(r.Dir, umask+"wtfs new a")
	script(r, sandbox, k.shows)
	add := `git worktree add -q --detach "$B/plain"`
	if k.plainSetup != "" {
		add += " --no-checkout && " + k.plainSetup + ` && git -C "$B/plain" reset -q --hard`
	}
	script(r, r.Dir, umask+add+`
		cd "$B/plain"
		if test -f .gitmodules; then git submodule -q update --init --recursive; fi`)
	compare(r, sandbox, plain)

	commit := " >>" + edit + " && git add " + edit + " && git commit -qm edit"
	first, second := "echo one"+commit, "echo two"+commit
	r.Sh(sandbox, first)
	r.WTFS("run", "a", "--", "sh", "-ec", "rm "+edit+" && git restore "+edit+`; test -z "$(git status --porcelain)"; `+second)
	r.Sh(plain, first+" && "+second)
	want := r.Git(plain, "rev-parse", "HEAD^{tree}")

	r.Git(r.Dir, "config", "wtfs.gate", "grep -q two "+edit)
	r.WTFS("merge", "a", "--keep")
	rig.Equal(t, "the merged tree", r.Git(r.Dir, "rev-parse", "main^{tree}"), want)
	if k.main != "-" {
		r.Run(filepath.Join(r.Base, cmp.Or(k.main, k.dir, "repo")), "grep", "-q", "two", edit)
	}
	r.WTFS("rm", "a")
	rig.Equal(t, "the sandbox exists", rig.Exists(sandbox), false)
	r.Git(r.Dir, "fsck", "--no-dangling")
}
