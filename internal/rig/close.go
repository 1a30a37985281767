package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/wtfs-dev/wtfs/fs"
	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/proc"
)

// Mounts returns the views that are mounted below r.Base.
func (r *Repo) Mounts() (mounts []fs.Mounted) {
	table, err := fs.MountTable()
	Must(r.T, err)
	for _, m := range table {
		if proc.Within(m.Path, r.Base) || proc.Within(m.Source, r.Base) {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// daemons returns the state directory of each of wtfs's processes below r.Base.
func (r *Repo) daemons() map[int]string {
	dirs := proc.Cwds()
	for pid, dir := range dirs {
		if !proc.Within(dir, r.Base) || filepath.Base(dir) != api.StateDir || proc.Name(pid) != "wtfs" {
			delete(dirs, pid)
		}
	}
	return dirs
}

// processes returns the daemons, and whatever else has r's environment.
func (r *Repo) processes() (pids []int) {
	daemons := r.daemons()
	for pid := range proc.Cwds() {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // it may have ended
		if daemons[pid] != "" || strings.Contains(string(environment), "HOME="+r.Base+"/") {
			pids = append(pids, pid)
		}
	}
	return pids
}

// close fails the test if it has left a mount or a process, and removes them.
func (r *Repo) close() {
	logs := map[string]bool{filepath.Join(r.Dir, ".git", api.StateDir): true}
	for _, dir := range r.daemons() {
		logs[dir] = true
	}
	for _, m := range r.Mounts() {
		logs[filepath.Join(m.Source, api.StateDir)] = true
	}
	for dir := range logs {
		r.Try(r.Base, "wtfs", "-C", filepath.Dir(dir), "daemon", "stop", "--force")
		text, _ := os.ReadFile(filepath.Join(dir, api.LogFile))
		if strings.Contains(string(text), "panic") || strings.Contains(string(text), "DATA RACE") {
			r.T.Error("the daemon logged a bug")
		}
		if r.T.Failed() && len(text) > 0 {
			r.T.Logf("daemon log:\n%s", text)
		}
	}
	for deadline := time.Now().Add(5 * time.Second); len(r.processes()) > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	for _, pid := range r.processes() {
		r.T.Errorf("process %d, %s, was left behind", pid, proc.Name(pid))
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	for _, m := range r.Mounts() {
		r.T.Errorf("%s was left mounted (clearing it: %v)", m.Path, m.Clear())
	}
	if os.RemoveAll(r.Base) != nil { // Go's module cache, for one, is read-only
		Must(r.T, exec.Command("chmod", "-R", "u+rwx", r.Base).Run())
		Must(r.T, os.RemoveAll(r.Base))
	}
}
