package repos

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// counted has a filter that logs each file that it checks out.
const counted = rot13 + `git config filter.secret.smudge "echo %f >>$B/smudged; tr a-z n-za-m"
echo '*.key filter=secret' >.gitattributes && echo one >a.key && echo two >src/b.key && save
`

func convertedFiles(t *testing.T, r *rig.Repo) []string {
	t.Helper()
	names, err := filepath.Glob(r.Dir + "/.git/wtfs/converted/*")
	rig.Must(t, err)
	return names
}

func TestFilesAreConvertedOncePerRepository(t *testing.T) {
	r := newRepo(t, counted)
	r.Sandbox("a")
	r.Sandbox("b")
	rig.Equal(t, "conversions for two sandboxes", lines(t, r.Base+"/smudged"), 2)
	rig.Equal(t, "files kept", len(convertedFiles(t, r)), 2)

	r.WTFS("daemon", "stop")
	r.Commit(r.Dir, map[string]string{"README": "other\n", "src/c.key": "three\n"})
	next := r.Sandbox("next")
	rig.Equal(t, "conversions after the next commit", rig.Read(t, r.Base+"/smudged"), "a.key\nsrc/b.key\nsrc/c.key\n")
	rig.Equal(t, "b.key", rig.Read(t, next+"/src/b.key"), "two\n")
}

func TestChangedAttributesAndConfigAreNoticed(t *testing.T) {
	r := newRepo(t, counted)
	first := r.Sandbox("first")
	for i, change := range []string{
		"git config core.autocrlf true",
		"git config core.autocrlf input",
		"echo 'README eol=crlf' >.git/info/attributes",
		"echo 'c.c eol=crlf' >src/.gitattributes && save",
		`echo 'manual eol=crlf' >"$B/rules" && git config core.attributesFile "$B/rules"`,
		`echo 'a.c eol=crlf' >"$B/rules"`,
		`printf '#!/bin/sh\ntr a-z N-ZA-M\n' >"$B/open" && chmod +x "$B/open"
		git config filter.secret.smudge "$B/open" && git config filter.secret.clean 'tr a-zA-Z n-za-mn-za-m'`,
		`printf '#!/bin/sh\nexec tr a-z n-za-m\n' >"$B/open"`,
		"git config --remove-section filter.secret",
	} {
		script(r, r.Dir, change)
		newAndCompare(r, fmt.Sprint("s", i))
	}
	r.KillDaemon()
	r.WTFS("list")
	rig.Equal(t, "a.key in the first sandbox, with its filter gone", rig.Read(t, first+"/a.key"), "one\n")
}

func TestFailingFilter(t *testing.T) {
	r := newRepo(t, counted+`git config filter.secret.smudge "test -e $B/key && tr a-z n-za-m"`)
	result := r.Fails(1, "mend the filter", "new", "a")
	rig.Contains(t, "the error", result.Stderr, "a.key: smudge filter secret failed")
	rig.Equal(t, "sandboxes", len(r.States()), 0)
	rig.Equal(t, "branches", r.Git(r.Dir, "for-each-ref", "--format=%(refname)"), "refs/heads/main")

	// One that is not required leaves the blob, as in git, but only until it works.
	r.Git(r.Dir, "config", "filter.secret.required", "false")
	rig.Equal(t, "without the key", rig.Read(t, r.Sandbox("locked")+"/a.key"), "bar\n")
	rig.Write(t, r.Base+"/key", "")
	rig.Equal(t, "with the key", rig.Read(t, r.Sandbox("open")+"/a.key"), "one\n")
}

func TestFiltersRunInTheCallersEnvironment(t *testing.T) {
	t.Parallel()
	r := rig.Empty(t)
	script(r, r.Base, lfsOrigin+`GIT_LFS_SKIP_SMUDGE=1 git clone -q "file://$B/origin" repo`)
	skipped := r.Sh(r.Dir, "GIT_LFS_SKIP_SMUDGE=1 wtfs new skipped") // this starts the daemon
	rig.Contains(t, "a skipped file", rig.Read(t, skipped+"/src/small.bin"), "oid sha256:")

	rig.Must(t, os.Rename(r.Base+"/origin", r.Base+"/away"))
	r.Fails(1, "smudge filter lfs failed", "new", "a")
	rig.Must(t, os.Rename(r.Base+"/away", r.Base+"/origin"))
	rig.Equal(t, "lines in big.bin", lines(t, r.Sandbox("a")+"/big.bin"), 50000)
}

func TestDecryptedFilesStayPrivate(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("wtfs.allowOther needs root, or a setting in /etc/fuse.conf")
	}
	r := newRepo(t, counted+"chmod 750 . && git config wtfs.allowOther true")
	sandbox := r.Sandbox("a")
	rig.Equal(t, "modes", r.Run(r.Dir, "stat", "-c", "%a", ".git/wtfs/converted", sandbox, sandbox+"/a.key"), "700\n750\n640")
	rig.Equal(t, "plain text in the git dir", r.Sh(r.Dir, "grep -rlx one .git | grep -vc ^.git/wtfs/converted/ || true"), "0")
}
