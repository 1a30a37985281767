package proc

import (
	"os"
	"strings"

	"github.com/prometheus/procfs"
)

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Cwds returns the working directory of every process that we may look at.
func Cwds() map[int]string {
	cwds := map[int]string{}
	for _, pid := range all() {
		if dir := Cwd(pid); dir != "" {
			cwds[pid] = dir
		}
	}
	return cwds
}

// A Use is a file that a process has open or mapped.
type Use struct {
	PID    int
	Path   string
	Writes bool
}

// Uses returns the open and mapped files below dir.
func Uses(dir string) (uses []Use) {
	for _, pid := range all() {
		fds, _ := os.ReadDir(path(pid, "fd")) // another user's, or gone
		for _, fd := range fds {
			if target, _ := os.Readlink(path(pid, "fd/"+fd.Name())); Within(target, dir) {
				info, err := fd.Info() // the link's mode is the descriptor's
				uses = append(uses, Use{pid, target, err == nil && info.Mode()&0o200 != 0})
			}
		}
		p, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		maps, _ := p.ProcMaps()
		for _, m := range maps {
			if Within(m.Pathname, dir) {
				// A shared mapping that is read-only now may be made writable.
				uses = append(uses, Use{pid, m.Pathname, m.Perms.Shared})
			}
		}
	}
	return uses
}
