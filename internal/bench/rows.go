package main

import (
	"os"
	"slices"
)

const (
	keepDaemon = `wtfs path anchor >/dev/null 2>&1 || wtfs new anchor >/dev/null`

	// Each peer's writes reach the disk outside the time of the next.
	addTree    = `git worktree add -q -b bench/x $W/x`
	removeTree = `git worktree remove --force $W/x; git branch -q -D bench/x`
	dropTree   = removeTree + `; sync`
	dropBox    = `wtfs rm --force --purge x >/dev/null; sync`

	editTen = `git ls-files -z | tr '\0' '\n' | awk -v n=$(git ls-files | wc -l) 'NR % int(n / 10) == 0' | head -10 | while read -r f; do [ -L "$f" ] || [ -d "$f" ] || echo >>"$f"; done`
	commit  = `echo >>"$F"; git status; git commit -qam edit`
	search  = `rg -c no_such_text_anywhere . || [ $? = 1 ]`
	find    = `find . -path ./.git -prune -o -size +9999G -print`

	hook = `printf '{"hook_event_name":"%s","cwd":"%s","name":"x","worktree_path":"%s.wtfs/x"}' $E "$PWD" "$PWD" | wtfs hook claude`

	// The server stops at the end of its input, so that stays open until it has answered.
	mcp = `rm -f $W/answered; mkfifo $W/answered
		{ echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}'
		echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
		echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"new","arguments":{"name":"x"}}}'; cat $W/answered; } |
		wtfs mcp | { grep -m1 '"id":2' >/dev/null; : >$W/answered; }`
)

func (b *bench) rows() []row {
	return slices.Concat(b.lifeCycle(), b.commands(), b.reading(), b.writing(), b.building())
}

func (b *bench) lifeCycle() []row {
	return []row{
		{name: "create", contenders: b.outside("",
			contender{label: native, timed: addTree, after: dropTree},
			contender{label: "wtfs new, the very first", before: reset, timed: `wtfs new x`, after: dropBox},
			contender{label: "wtfs new", before: keepDaemon, timed: `wtfs new x`, after: dropBox},
			contender{
				label: "wtfs new, from the next commit", timed: `wtfs new x --from $C`, after: dropBox,
				before: `F=$(git ls-files | tail -1); wtfs run anchor -- sh -c 'date +%N >>"$0"; git commit -qam next' "$F"; C=$(git rev-parse task/anchor)`,
			},
			contender{label: "wtfs hook claude", before: "E=WorktreeCreate", timed: hook, after: dropBox},
			contender{label: "wtfs mcp, its start included", timed: mcp, after: dropBox},
			contender{label: "fuse-overlayfs (no worktree)", before: "O=x", timed: mountOverlay, after: `fusermount3 -u $W/x/merged; rm -rf $W/x`},
		)},
		{name: "remove", contenders: b.outside(keepDaemon,
			contender{label: native, before: addTree + "; sync", timed: removeTree, after: "sync"},
			contender{label: "wtfs rm", before: `wtfs new x`, timed: `wtfs rm x`, after: dropBox},
			contender{label: "wtfs hook claude", before: "E=WorktreeCreate; " + hook + "; E=WorktreeRemove", timed: hook, after: dropBox},
			contender{label: "wtfs rm, after a full find", before: `find "$(wtfs new x)" -size +9999G`, timed: `wtfs rm x`, after: dropBox},
		)},
		{name: "create, edit, status, commit, remove", contenders: b.outside(keepDaemon+`; export F=$(git ls-files | tail -1)`,
			contender{label: native, timed: addTree + `; (cd $W/x; ` + commit + `); ` + removeTree, after: "sync"},
			contender{label: underRun, timed: `wtfs run x -- sh -ec '` + commit + `' 2>/dev/null; wtfs rm --force x 2>/dev/null`, after: dropBox},
		)},
		{name: "first git status", contenders: b.outside(keepDaemon,
			contender{label: native, before: addTree + `; sync; sleep 1; git -C $W/x update-index --refresh`, timed: `git -C $W/x status`, after: dropTree},
			contender{label: public, before: `P=$(wtfs new x)`, timed: `git -C "$P" status`, after: dropBox},
		)},
		{name: "create and first rg", runs: 3, contenders: b.outside(keepDaemon+`; wtfs run anchor -- sh -c '`+search+`'`,
			contender{label: native, timed: addTree + `; (cd $W/x; ` + search + `)`, after: dropTree},
			contender{label: underRun, timed: `wtfs new x; wtfs run x -- sh -c '` + search + `'`, after: dropBox},
			contender{
				label: "wtfs run, nothing read before", before: `wtfs daemon restart`,
				timed: `wtfs new x; wtfs run x -- sh -c '` + search + `'`, after: dropBox,
			},
		)},
		{name: "create with 100,000 included files", runs: 3, warm: true, contenders: b.outside(keepDaemon+`
			mkdir bench_modules; for i in 1 2 3 4 5 6 7 8 9; do mkdir bench_modules/$i; tar -xf $ARCHIVE -C bench_modules/$i; done
			grep -qx /bench_modules/ .git/info/exclude || printf '/bench_modules/\n/.worktreeinclude\n' >>.git/info/exclude; sync`,
			contender{label: "git worktree and cp -a", timed: addTree + `; cp -a bench_modules $W/x/`, after: dropTree},
			contender{label: "wtfs new", before: `echo /bench_modules/ >.worktreeinclude`, timed: `wtfs new x`, after: dropBox + "; rm .worktreeinclude"},
		)},
	}
}

func (b *bench) commands() []row {
	edited := keepDaemon + `; cd "$(wtfs new edited)"; ` + editTen + `; cd - >/dev/null; git config wtfs.gate true`
	return []row{
		{name: "commands", warm: true, unrelated: true, contenders: b.outside(edited,
			contender{label: "wtfs version", timed: `wtfs version`},
			contender{label: "wtfs daemon status", timed: `wtfs daemon status`},
			contender{label: "wtfs doctor", timed: `wtfs doctor || [ $? = 1 ]`},
			contender{label: "wtfs init claude", timed: `wtfs init claude 2>/dev/null`, after: `git clean -qfdx .claude`},
			contender{label: "wtfs run NAME -- true", timed: `wtfs run anchor -- true`},
			contender{label: "wtfs list", timed: `wtfs list`},
			contender{label: "completing a name", timed: `wtfs __complete path '' 2>/dev/null`},
			contender{label: "wtfs fsck", timed: `wtfs fsck`},
			contender{label: "wtfs path", timed: `wtfs path edited`},
			contender{label: "wtfs diff", timed: `wtfs diff edited`},
			contender{label: "wtfs log", timed: `wtfs log edited`},
			contender{label: "wtfs view", timed: `wtfs view edited`, after: `wtfs view edited --close`},
			contender{label: "wtfs container", timed: `wtfs container edited`, after: `wtfs container edited --release`},
			contender{label: "wtfs checkpoint", timed: `wtfs checkpoint edited here`},
			contender{label: "wtfs restore", timed: `wtfs restore edited here`, after: `wtfs checkpoint edited here --delete`},
			contender{label: "wtfs fork", timed: `wtfs fork edited x`, after: `wtfs rm --force x 2>/dev/null`},
			contender{label: "wtfs undelete", timed: `wtfs undelete x`},
			contender{label: "wtfs unmount", timed: `wtfs unmount x`},
			contender{label: "wtfs mount", timed: `wtfs mount x`, after: dropBox},
			contender{label: "wtfs prune", timed: `wtfs prune`},
			contender{label: "wtfs daemon restart", timed: `wtfs daemon restart`, after: `P=$(wtfs path edited)`},
			contender{label: "git status after that", timed: `git -C "$P" status`},
			contender{
				label: "wtfs merge, gate true", timed: `wtfs merge x 2>/dev/null`, after: `git reset -q --hard $H; ` + dropBox,
				before: `H=$(git rev-parse HEAD); wtfs run x -- sh -c 'touch merged; git add -f merged; git commit -qm merged' 2>/dev/null; git commit -q --allow-empty -m moved`,
			},
		)},
		{name: "eject", runs: 3, contenders: b.outside("",
			contender{label: native, timed: addTree, after: dropTree},
			contender{label: "wtfs eject, of one sandbox", before: `wtfs new x`, timed: `wtfs eject 2>/dev/null`, after: reset + "; sync"},
		)},
		{name: "fork with 100,000 written files", contenders: b.outside(keepDaemon+`; wtfs new full
			wtfs run full -- sh -ec 'for i in 1 2 3 4 5 6 7 8 9; do mkdir written$i; tar -xf $ARCHIVE -C written$i; done'; sync`,
			contender{label: "wtfs fork", before: `wtfs run full -- touch again`, timed: `wtfs fork full x`, after: dropBox},
		)},
		{name: "first read of 1,000 written files", contenders: b.outside(keepDaemon+`; mkdir "$(wtfs new g0)/files"
			(cd "$(wtfs path g0)/files"; for i in $(seq 1000); do echo $i >$i; done)
			for i in $(seq 100); do echo $i >"$(wtfs fork g$((i - 1)) g$i)/generation$i"; done`,
			contender{label: "one fork deep", before: `wtfs unmount g1; P=$(wtfs mount g1)`, timed: `cat "$P"/files/*`},
			contender{label: "100 forks deep", before: `wtfs unmount g100; P=$(wtfs mount g100)`, timed: `cat "$P"/files/*`},
		)},
	}
}

func (b *bench) reading() []row {
	all := []string{native, overlay, underRun, public, view, container}
	status := contender{before: "git status >/dev/null", timed: "git status"}
	return []row{
		{name: "git status", warm: true, contenders: b.in(status, all...)},
		{name: "git status, 10 files edited", warm: true, contenders: func() []contender {
			contenders := b.in(status, native, overlay, underRun, public)()
			for _, c := range contenders {
				c.shell.run(editTen + "; sleep 1")
			}
			return contenders
		}},
		// The machine may take back pages between turns, so each is warmed just before.
		{name: "warm rg", contenders: b.in(contender{before: search + "; " + search, timed: search}, all...)},
		{name: "warm find with stat", contenders: b.in(contender{before: find + "; " + find, timed: find}, all...)},
	}
}

func (b *bench) writing() []row {
	writable := []string{native, overlay, underRun, public, container}
	const unpack, big = `mkdir unpacked; tar -xf $ARCHIVE -C unpacked --no-same-owner`, `dd if=/dev/zero of=big bs=1M count=1024 status=none`
	const settle = `; sleep 1.5; sync` // wtfs deletes contents a second later
	// A virtual machine gives free memory back to its host. Whoever gets it back pays more than for the write.
	const touchMemory = `dd if=/dev/zero of=/dev/null bs=3G count=1 iflag=fullblock status=none`
	return []row{
		{name: "unpack small files", contenders: b.in(contender{timed: unpack, after: `rm -rf unpacked` + settle}, writable...)},
		{name: "rm -rf of them", contenders: b.in(contender{before: unpack + "; sync", timed: `rm -rf unpacked`, after: ":" + settle}, writable...)},
		{name: "write 1 GB, then read it", contenders: b.in(contender{before: touchMemory, timed: big + `; cat big`, after: `rm big` + settle}, writable...)},
	}
}

func (b *bench) building() (rows []row) {
	if _, err := os.Stat(b.repo + "/Kbuild"); err == nil {
		rows = append(rows, row{name: "make -j2 of a tinyconfig kernel", runs: 3, contenders: b.in(contender{
			before: `make -s tinyconfig >/dev/null 2>&1`, timed: `make -s -j2 2>/dev/null`, after: `make -s mrproper; sync`,
		}, native, underRun, public)})
	}
	if _, err := os.Stat(b.repo + "/go.mod"); err == nil {
		// The dependencies stay in Go's cache; the project's own packages, which are what is in the sandbox, do not.
		rows = append(rows, row{name: "go build", warm: true, contenders: b.in(contender{
			timed: `go build -buildvcs=false -gcflags "./...=-D=$(date +%N)" -o built ./cmd/wtfs`, after: `rm built`,
		}, native, underRun, public)})
	}
	return rows
}
