// Package release_test covers adopting wtfs and leaving it: installing, the
// doctor, completion, mounting at login, and ejecting.
package release_test

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/doctor"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// top is that of the source tree.
const top = "../../.."

func examine(r *rig.Repo, dir string, wantCode int, command ...string) map[string]doctor.Check {
	r.T.Helper()
	result := r.Try(dir, append(command, rig.Binary, "doctor", "--json")...)
	var list []doctor.Check
	if err := json.Unmarshal([]byte(result.Stdout), &list); err != nil || result.Code != wantCode {
		r.T.Fatalf("doctor: got %+v, want JSON and exit status %d", result, wantCode)
	}
	checks := map[string]doctor.Check{}
	for _, c := range list {
		checks[c.Name] = c
		rig.Equal(r.T, c.Name+" has a fix", c.Fix != "", c.Status != doctor.OK)
	}
	return checks
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, dir := range []string{r.Base, r.Dir} {
		checks := examine(r, dir, 0)
		for _, name := range []string{"FUSE", "fusermount3", "user namespaces", "mount API", "git"} {
			rig.Equal(t, name, checks[name].Status, doctor.OK)
		}
	}
	rig.Equal(t, "state directory", rig.Exists(r.Dir+"/.git/wtfs"), false)

	r.Sh(r.Base, `mkdir old; printf '#!/bin/sh\necho git version 2.9.5\n' >old/git; chmod +x old/git`)
	checks := examine(r, r.Dir, 1, "env", "PATH="+r.Base+"/old")
	rig.Contains(t, "an old git", checks["git"].Detail, "2.9.5 is too old")
	rig.Contains(t, "no fusermount3", checks["fusermount3"].Fix, "fuse3")
	rig.Contains(t, "no git, for a person", r.Try(r.Dir, "env", "PATH=/nowhere", rig.Binary, "doctor").Stdout, "fix: install git 2.39")

	// The limit is that of a namespace of the test's own.
	without := []string{"unshare", "-Ur", "sh", "-ec", `echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"`, "sh"}
	rig.Contains(t, "no user namespaces", examine(r, r.Dir, 1, without...)["user namespaces"].Fix, "user.max_user_namespaces")
	r.Git(r.Dir, "config", "wtfs.confine", "false")
	rig.Equal(t, "none, and none needed", examine(r, r.Dir, 0, without...)["user namespaces"].Status, doctor.Warning)
}

// complete returns what bash offers at the end of a line, with the completion in script.
func complete(r *rig.Repo, dir, script, line string) string {
	r.T.Helper()
	// The function stands in for the one that the bash-completion package has.
	return r.Run(dir, "bash", "-c", `
		_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}") cword=$COMP_CWORD cur=${COMP_WORDS[-1]} prev=${COMP_WORDS[-2]}; }
		. "$1"; COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"$2"; [[ $2 != *' ' ]] || COMP_WORDS+=("")
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); __start_wtfs; echo "${COMPREPLY[@]}"`, "bash", script, line)
}

func TestSandboxNamesComplete(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	script := r.Base + "/completion"
	rig.Write(t, script, r.WTFS("completion", "bash"))
	rig.Equal(t, "outside a repository", complete(r, r.Base, script, "wtfs rm "), "")
	rig.Equal(t, "before any sandbox", complete(r, r.Dir, script, "wtfs rm "), "")
	rig.Equal(t, "state directory", rig.Exists(r.Dir+"/.git/wtfs"), false)
	for _, name := range []string{"auth", "feat/login", "gone"} {
		r.Sandbox(name)
	}
	r.WTFS("rm", "gone")
	r.WTFS("checkpoint", "auth", "early")
	for line, want := range map[string]string{
		"wtfs merge ": "auth feat/login", "wtfs run f": "feat/login", "wtfs undelete ": "gone", "wtfs restore auth ": "early", "wtfs new ": "",
	} {
		rig.Equal(t, line, complete(r, r.Dir, script, line), want)
	}
	rig.Equal(t, "with -C", complete(r, r.Base, script, "wtfs -C repo diff a"), "auth")
}

func TestTheManualsLoginLineMountsAgain(t *testing.T) {
	t.Parallel()
	line := regexp.MustCompile(`(?m)^wtfs -C ~/src/app .*`).FindString(rig.Read(t, top+"/docs/install.md"))
	r := rig.Empty(t)
	r.Dir = r.Base + "/home/src/app"
	r.Init()
	rig.Write(t, r.Base+"/home/.profile", "PATH="+filepath.Dir(rig.Binary)+":$PATH\n"+line+"\n")
	a, parked := r.Sandbox("a"), r.Sandbox("parked")
	rig.Write(t, a+"/notes", "work")
	r.WTFS("unmount", "parked")
	r.KillDaemon() // and its mounts go, as at a reboot
	for _, m := range r.Mounts() {
		rig.Must(t, m.Clear())
	}
	rig.Equal(t, "before logging in", rig.Exists(a+"/notes"), false)
	rig.Equal(t, "after", r.Run("/", "sh", "-lc", "cat "+a+"/notes"), "work")
	rig.Equal(t, "the parked one", rig.Exists(parked), false)
}

// building returns a command at the top of the source, with this user's Go.
func building(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	probe := exec.Command("go", "list", "-deps", top+"/cmd/wtfs")
	if probe.Env = append(os.Environ(), "GOPROXY=off", "GOFLAGS=-buildvcs=false"); probe.Run() != nil {
		t.Skip("this user has not downloaded the modules, so cannot build")
	}
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = top
	return cmd
}

func TestOtherSystemsAreToldToUseLinux(t *testing.T) {
	t.Parallel()
	list := building(t, "go", "list", "-f", "{{.GoFiles}}", "./cmd/wtfs")
	list.Env = append(os.Environ(), "GOOS=darwin")
	files, err := list.Output()
	rig.Must(t, err)
	rig.Equal(t, "what macOS builds", string(files), "[main_other.go]\n")
	// A file that is named is built whatever its constraint.
	out, err := building(t, "go", "run", "cmd/wtfs/main_other.go").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "wtfs needs Linux") {
		t.Errorf("got %q and %v, want a failure that names Linux", out, err)
	}
}

// dist returns the directory that scripts/release has filled. These tests build
// everything afresh, which takes minutes.
func dist(t *testing.T) string {
	dir := os.Getenv("WTFS_TEST_DIST")
	if dir == "" {
		t.Skip("scripts/release runs this")
	}
	return dir
}

// tryInstalled uses the wtfs below prefix, and what comes with it.
func tryInstalled(r *rig.Repo, prefix string) {
	r.Setenv("PATH", prefix+"/bin:/usr/bin:/bin")
	r.Git(r.Dir, "config", "wtfs.gate", "test -e ran")
	r.Commit(r.Sandbox("auth"), map[string]string{"edited": "e"})
	r.WTFS("run", "auth", "--", "sh", "-ec", "touch ran; git add ran; git commit -qm ran")
	rig.Equal(r.T, "completion", complete(r, r.Dir, prefix+"/share/bash-completion/completions/wtfs", "wtfs merge a"), "auth")
	r.WTFS("merge", "auth")
	rig.Equal(r.T, "commits", r.Git(r.Dir, "rev-list", "--count", "main"), "3")
	rig.Contains(r.T, "man page", r.Sh(prefix, "gzip -dcf share/man/man1/wtfs-merge.1*"), "--squash")
}

func TestReleasedPackages(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		debs, _ := filepath.Glob(dist(t) + "/wtfs_*_" + arch + ".deb")
		if len(debs) != 1 {
			t.Fatalf("packages for %s: got %q, want one", arch, debs)
		}
		r := rig.New(t)
		r.Run(r.Base, "dpkg-deb", "--extract", debs[0], "root")
		prefix := r.Base + "/root/usr"
		r.Run(r.Base, "cmp", prefix+"/bin/wtfs", dist(t)+"/wtfs-linux-"+arch)
		binary, err := elf.Open(prefix + "/bin/wtfs")
		rig.Must(t, err)
		rig.Equal(t, "machine", binary.Machine, machine)
		rig.Equal(t, "dynamic", slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)
		rig.Must(t, binary.Close())
		rig.Contains(t, "AppArmor profile", rig.Read(t, prefix+"/share/wtfs/apparmor"), "userns,")
		rig.Contains(t, "triggers", r.Run(r.Base, "dpkg-deb", "--info", debs[0], "triggers"), "interest-noawait /etc/apparmor.d/abi/4.0")
		rig.Contains(t, "maintainer", r.Run(r.Base, "dpkg-deb", "--field", debs[0], "Maintainer"), "@")
		if arch == runtime.GOARCH {
			tryInstalled(r, prefix)
			rig.Equal(t, "version", r.WTFS("version"), "wtfs "+r.Run(r.Base, "dpkg-deb", "--field", debs[0], "Version"))
		}
	}
}

func TestReleasedSourceInstallsAndCleansUp(t *testing.T) {
	dist(t)
	r := rig.New(t)
	prefix, scratch := r.Base+"/a prefix", r.Base+"/tmp"
	rig.Must(t, os.Mkdir(scratch, 0o777))
	install := building(t, "scripts/install", prefix)
	install.Env = append(os.Environ(), "TMPDIR="+scratch)
	out, err := install.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	for _, part := range []string{"greeting:hello", "alice/greeting:bonjour", "bob/greeting:hola", "Permission denied", "overlap: alice, bob"} {
		rig.Contains(t, "the demonstration", string(out), part)
	}
	rig.Equal(t, "what it left", r.Run(scratch, "ls", "-A"), "")
	tryInstalled(r, prefix)
}
