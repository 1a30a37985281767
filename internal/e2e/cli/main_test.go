// Package cli_test runs the scripts in testdata, which use wtfs as a person does.
package cli_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// Each script starts in a repository made by rig.New, which is $REPO, with its
// sandboxes under $ROOT.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			r := rig.New(env.T().(testing.TB))
			env.Vars, env.Cd = append(r.Env, "WORK="+env.WorkDir, "BASE="+r.Base, "REPO="+r.Dir, "ROOT="+r.Dir+".wtfs"), r.Dir
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits STATUS COMMAND... runs a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if exit := new(exec.ExitError); errors.As(ts.Exec(args[1], args[2:]...), &exit) {
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Check(fmt.Errorf("%s: exit status %d, want %s", strings.Join(args[1:], " "), got, args[0]))
	}
}
