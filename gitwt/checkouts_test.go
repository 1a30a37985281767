package gitwt

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/journal"
)

// A fixture is a scratch repository and its Checkouts.
type fixture struct {
	*Checkouts
	t   *testing.T
	top string
	env []string
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func newFixture(t *testing.T, script string) *fixture {
	t.Helper()
	f := &fixture{t: t, top: t.TempDir()}
	state := t.TempDir()
	f.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + state, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	f.sh(script)
	repo, err := Open(f.top + "/.git")
	f.must(err)
	j, err := journal.Open(state + "/journal")
	f.must(err)
	f.Checkouts = NewCheckouts(repo, manifest.NewStore(j), state, j.Room)
	t.Cleanup(func() {
		f.Close()
		f.must(j.Close())
	})
	return f
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.top, f.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) request(rev string) Request {
	f.t.Helper()
	req := Request{Commit: OID(f.sh("git rev-parse " + rev)), GitDir: f.repo.CommonDir, Env: f.env, Progress: io.Discard}
	f.must(f.repo.ReadSettings(&req))
	return req
}

func (f *fixture) manifest(rev string) *manifest.Dir {
	f.t.Helper()
	root, err := f.Manifest(f.request(rev))
	f.must(err)
	return root
}

func (f *fixture) read(root *manifest.Dir, path string) string {
	f.t.Helper()
	e := regularFile(root, path)
	data := make([]byte, e.Size)
	f.must(f.ReadAt(e, data, 0))
	return string(data)
}

func TestGitAcceptsTheIndex(t *testing.T) {
	// There are enough entries for several blocks, and a path too long for the flags to hold its length.
	paths := []string{".gitignore", "a.b", "a/b", "a0", "a-", strings.Repeat(strings.Repeat("n", 200)+"/", 22) + "deep"}
	for i := range 2*blockEntries + 5 {
		paths = append(paths, fmt.Sprintf("many/%d/%d", i%7, i))
	}
	list := filepath.Join(t.TempDir(), "paths")
	if err := os.WriteFile(list, []byte(strings.Join(paths, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			f := newFixture(t, `git init -q --object-format=`+format+` && blob=$(echo x | git hash-object -w --stdin)
				sort `+list+` | sed "s/^/100644 $blob\t/" | git update-index --index-info
				git update-index --add --cacheinfo 120000,$blob,link --cacheinfo 100755,$blob,tool --cacheinfo 160000,$(echo $blob | tr a-f 1-6),module
				git commit -qm first && git config index.threads 3`)
			const show = "git ls-files --stage -t && git write-tree && git fsck --no-dangling && git diff-index --cached HEAD"
			want := f.sh(show)
			index := &Index{Root: f.manifest("HEAD"), RootIno: 1, Token: "token", Top: f.top, Stat: func(uint64, *manifest.Entry) Stat {
				return Stat{Ctime: time.Unix(1e9, 1), Mtime: time.Unix(1e9, 2)}
			}}
			f.must(f.Populate(f.repo.CommonDir, index, f.request("HEAD")))
			if got := f.sh(show); got != want {
				t.Errorf("git reads the index differently from its own:\n%.500s", got)
			}
			// Git checks every node of the cache tree against the entries under this variable.
			f.sh("GIT_TEST_CHECK_CACHE_TREE=1 git update-index --force-write-index")
		})
	}
}

func TestRetainKeepsOnlyWhatIsNeeded(t *testing.T) {
	f := newFixture(t, `git init -q && git init -q lib && mkdir d && echo '*.txt eol=crlf' >.gitattributes
		for n in 1 2; do
			echo $n >d/a.txt && git -C lib commit -q --allow-empty -m $n && git submodule -q add ./lib lib 2>/dev/null || true
			git add -A 2>/dev/null && git commit -qm $n
		done`)
	old, current := f.manifest("HEAD~"), f.manifest("HEAD")
	held := func() string {
		files, err := os.ReadDir(f.converted.dir)
		f.must(err)
		return fmt.Sprint(len(files), " files, ", f.sh("git -C lib for-each-ref refs/wtfs | wc -l"), " pins")
	}
	f.sh("git config submodule.lib.url ./lib")
	req := f.request("HEAD~")
	req.Top = f.top
	_, err := f.Manifest(req)
	f.must(err)
	if got := held(); got != "2 files, 1 pins" {
		t.Errorf("before: got %s", got)
	}
	f.must(f.Retain([]manifest.Key{current.Key}))
	if got := held(); got != "1 files, 0 pins" {
		t.Errorf("after: got %s", got)
	}
	if _, err := f.manifests.Load(old.Key); err == nil {
		t.Error("the old manifest is still stored")
	}
	if got := f.read(current, "d/a.txt") + f.read(f.manifest("HEAD~"), "d/a.txt"); got != "2\r\n1\r\n" {
		t.Errorf("the kept file, and the one made again: got %q", got)
	}
}

func TestUntrustedCommitRunsNoFilter(t *testing.T) {
	f := newFixture(t, `git init -q && printf '#!/bin/sh\ncat\n' >.filter && chmod +x .filter && echo '*.in filter=own' >.gitattributes
		echo text >a.in && git add -A && git commit -qm first
		echo "touch $PWD/escaped" >>.filter && git commit -qam agent && git tag agent && git reset -q --hard HEAD~
		git config filter.own.smudge ./.filter`)
	for rev, allowed := range map[string]bool{"HEAD": true, "agent": false} {
		req := f.request(rev)
		req.Untrusted = true
		if _, err := f.Manifest(req); (err == nil) != allowed {
			t.Errorf("%s: got %v, want allowed to be %v", rev, err, allowed)
		}
	}
	f.sh("test ! -e escaped")
	f.manifest("agent")
	f.sh("test -e escaped") // it does run when the user asks
}

func TestTextAutoAsksGitOnlyAboutWhatIsNew(t *testing.T) {
	f := newFixture(t, `git init -q && mkdir d && echo '* text=auto eol=lf' >.gitattributes && echo 1 | tee d/a d/.gitignore >b
		git add -A && git commit -qm first && echo 2 >b && git commit -qam second`)
	f.env = append(f.env, "GIT_TRACE="+f.top+"/trace")
	requests := []Request{f.request("HEAD~"), f.request("HEAD~"), f.request("HEAD")}
	f.env = f.env[:len(f.env)-1]
	for _, req := range requests {
		_, err := f.Manifest(req)
		f.must(err)
	}
	if got := f.sh("grep -oE 'check-attr|restore' trace"); got != "check-attr" {
		t.Errorf("git ran %q, want one check-attr, for the .gitignore", got)
	}
}

func TestTreeTooDeep(t *testing.T) {
	f := newFixture(t, `git init -q && printf 'commit refs/heads/deep\ncommitter T <t@example.com> 0 +0000\ndata 0\nM 644 inline %sf\ndata 0\n' `+
		strings.Repeat("d/", MaxDepth+1)+` | git fast-import --quiet`)
	if _, err := f.Manifest(f.request("deep")); !errors.Is(err, errTooDeep) {
		t.Errorf("got %v, want %v", err, errTooDeep)
	}
}
