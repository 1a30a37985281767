package isolation_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/rig"
)

// fingerprint describes every file below dir/w: bytes, mode, times, links and xattrs.
func fingerprint(t *testing.T, dir string) string {
	t.Helper()
	var out strings.Builder
	rig.Must(t, filepath.WalkDir(dir+"/w", func(name string, e fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err == nil {
			err = unix.Lstat(name, &st)
		}
		xattrs, _ := unix.Llistxattr(name, nil)
		fmt.Fprintln(&out, name, st.Mode, st.Nlink, st.Size, st.Mtim, st.Ctim, xattrs)
		if err == nil && e.Type().IsRegular() {
			out.WriteString(rig.Read(t, name))
		}
		return err
	}))
	return out.String()
}

// hold starts an agent that does nothing until it is killed.
func hold(r *rig.Repo, name string) {
	r.Start(r.Dir, "wtfs", "run", name, "--", "sh", "-c", "echo holding; exec sleep 600").Await(r.T, "holding")
}

const allowed syscall.Errno = 0

func TestEveryWriteByEveryCallerToEveryTarget(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	rig.Must(t, err)
	run := func(script string) []string { return []string{"wtfs", "run", "own", "--", "sh", "-c", script, "sh"} }

	// The errno for each target. A target that a caller has no entry for is open to it by design.
	type outcomes map[string]syscall.Errno
	confined := outcomes{
		"own": allowed, "free": unix.EACCES, "free through a symlink": unix.EACCES, "later": unix.EACCES, "held": unix.EROFS,
		"main": unix.EROFS, "main through a symlink": unix.EROFS, "worktree": unix.EROFS,
	}
	callers := []struct {
		name   string
		inOwn  bool
		prefix []string // gets the probe's command line as its arguments
		want   outcomes
	}{
		{"the user", false, []string{"sh", "-c", `exec "$@"`, "sh"}, outcomes{"free": allowed, "held": unix.EROFS, "view": unix.EROFS}},
		{"working in a sandbox", true, []string{"sh", "-c", `exec "$@"`, "sh"}, outcomes{
			"own": allowed, "free": unix.EACCES, "free through a symlink": unix.EACCES, "later": unix.EACCES, "held": unix.EROFS, "view": unix.EROFS,
		}},
		{"confined", false, run(`exec "$@"`), confined},
		{"confined, elsewhere with no environment", false, run(`cd / && exec env -i "$@"`), confined},
		{"confined, after setsid and a double fork", false, run(`cd / && (setsid -f "$@") | cat`), confined},
		{"confined, in its own bubblewrap", false, run(`exec bwrap --unshare-user --unshare-pid --dev-bind / / --chdir / "$@"`), confined},
	}
	for _, caller := range callers {
		t.Run(caller.name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Commit(r.Dir, writeTargets())
			r.Git(r.Dir, "worktree", "add", "-q", r.Base+"/worktree")
			targets := map[string]string{
				"own": r.Sandbox("own"), "free": r.Sandbox("free"), "held": r.Sandbox("held"), "later": r.Dir + ".wtfs/later",
				"main": r.Dir, "worktree": r.Base + "/worktree", "view": r.WTFS("view", "held"),
			}
			for _, name := range []string{"free", "main"} {
				targets[name+" through a symlink"] = targets["own"] + "/to-" + name
				rig.Must(t, os.Symlink(targets[name], targets[name+" through a symlink"]))
			}
			hold(r, "held")

			dir, paths := r.Dir, []string{}
			if caller.inOwn {
				dir = targets["own"]
			}
			for name := range caller.want {
				paths = append(paths, targets[name])
			}
			// The caller starts before the sandbox "later" exists.
			wait := []string{"sh", "-c", `echo started >&2; until [ -e "$0" ]; do sleep 0.02; done; exec "$@"`, r.Base + "/go"}
			p := r.Start(dir, slices.Concat(caller.prefix, wait, []string{self, "probe"}, paths)...)
			p.Await(t, "started")
			r.Sandbox("later")
			before := map[string]string{}
			for name := range caller.want {
				before[name] = fingerprint(t, targets[name])
			}
			rig.Write(t, r.Base+"/go", "")
			rig.Equal(t, "the probe's exit status", p.Wait(), 0)
			var got report
			if err := json.Unmarshal([]byte(strings.TrimPrefix(p.Output(), "started\n")), &got); err != nil {
				t.Fatalf("%v: %s", err, p.Output())
			}

			for name, want := range caller.want {
				for write := range writes {
					if errno, tried := got[targets[name]][write]; !tried || errno != want {
						t.Errorf("%s in %s: got %q, want %q", write, name, errno, want)
					}
				}
				rig.Equal(t, name+" has changed", fingerprint(t, targets[name]) != before[name], want == allowed)
			}
		})
	}
}

func TestNothingMovesOrLinksAcrossSandboxes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a, b := r.Sandbox("a"), r.Sandbox("b")
	// Between mounts rename is EXDEV, and mv falls back on copying and unlinking.
	for _, script := range []string{"mv src/a.c ../b/README", "mv ../b/src/b.c .", "ln ../b/README linked"} {
		if result := r.Try(a, "sh", "-c", script); result.Code == 0 {
			t.Errorf("%s succeeded", script)
		}
	}
	rig.Equal(t, "b's status", r.Git(b, "status", "--porcelain"), "")
	rig.Equal(t, "reading the other", r.Sh(a, "cat ../b/README"), "read me")
}

func TestRefusalsAreJournalledAndBounded(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	a := r.Sandbox("a")
	r.Sandbox("b")
	r.Sh(a, `i=0; while [ $i -lt 600 ]; do i=$((i+1)); echo 2>/dev/null >../b/src/f$i || :; done; ! touch "../b/$(printf 'x\033[2J')"`)
	r.WTFS("daemon", "stop")

	lines := strings.Split(r.WTFS("log", "b", "--json"), "\n")
	rig.Equal(t, "refusals kept", len(lines), 500)
	var last api.Event
	rig.Must(t, json.Unmarshal([]byte(lines[len(lines)-1]), &last))
	if last.Kind != "refused" || last.Path != "x\x1b[2J" || last.Command != "touch" || last.PID == 0 || !strings.Contains(last.Reason, `"a"`) {
		t.Errorf("the last refusal is %+v", last)
	}
	plain := r.WTFS("log", "b")
	rig.Contains(t, "the log", plain, "refused   src/f600  (create by sh")
	rig.Contains(t, "the log", plain, `x\x1b[2J`)
}

func TestAConfinedAgentCannotUndoItsConfinement(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	r.Sandbox("b")
	hold(r, "b")
	r.Setenv("REPO", r.Dir)
	r.Setenv("DAEMON", fmt.Sprint(r.Daemon().PID))
	for _, script := range []string{
		`umount $REPO; touch $REPO/x`,
		`umount -l $REPO; touch $REPO/x`,
		`mount -o remount,bind,rw $REPO; touch $REPO/x`,
		`unshare -Urm sh -c 'umount -l $REPO; mount -o remount,bind,rw $REPO; touch $REPO/x'`,
		`touch /proc/$DAEMON/root$REPO/x`,
		`touch /proc/$DAEMON/cwd/x`,
		`touch /proc/$PPID/root$REPO/x`,
		`mv $REPO $REPO.moved`,
		`mv ${REPO%/*} ${REPO%/*}.moved`,
		`mkdir $REPO.wtfs/c`,
		`ls $REPO/.git/wtfs/journal`,
		`ls $XDG_RUNTIME_DIR/wtfs/*/*/owner`,
		`echo >>$REPO/.git/config`,
		`touch $REPO/.git/hooks/pre-commit`,
		`git -C $REPO commit --allow-empty -m x`,
		`git -C $REPO.wtfs/b commit --allow-empty -m x`,
		`git --git-dir $REPO/.git update-ref -d refs/heads/task/b`,
	} {
		if result := r.Try(r.Dir, "wtfs", "run", "a", "--", "sh", "-c", script); result.Code == 0 {
			t.Errorf("%s: succeeded", script)
		} else if strings.Contains(result.Stderr, "wtfs: ") {
			t.Errorf("%s: did not run: %s", script, result.Stderr)
		}
	}
	rig.Equal(t, "the checkout's status", r.Git(r.Dir, "status", "--porcelain"), "")
}

func TestTheControlSocketGrantsAnAgentNothingOverOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Sandbox("a")
	r.Sandbox("b")
	r.WTFS("checkpoint", "b", "one")
	r.Git(r.Dir, "config", "wtfs.gate", "true")
	socket, err := os.Stat(r.Dir + "/.git/wtfs")
	rig.Must(t, err)
	rig.Equal(t, "the state directory's mode", socket.Mode().Perm(), 0o700)
	for _, command := range []string{
		"rm b", "rm -f a", "unmount b", "run b -- true", "run b --join -- true", "run c -- true", "restore b one", "checkpoint b",
		"merge b", "merge a --no-gate", "daemon stop", "daemon stop -f", "daemon restart", "container b", "fork b c", "new c", "prune", "undelete b",
		"-C " + r.Dir + " rm b",
	} {
		r.Fails(3, "wtfs: ", "run", "a", "--", "sh", "-c", "wtfs "+command)
	}
	out := r.WTFS("run", "a", "--", "sh", "-ec", "wtfs list; wtfs checkpoint a mine; wtfs run a --join -- pwd")
	rig.Contains(t, "what it may do", out, "mine\n"+r.Dir+".wtfs/a")
	rig.Equal(t, "sandboxes", len(r.States()), 2)
}
