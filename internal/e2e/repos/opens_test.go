package repos

import (
	"encoding/binary"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

// opened returns what a git command opens below top, apart from git's own files.
// A directory's name ends in a slash.
func opened(r *rig.Repo, top string, args ...string) (names []string) {
	r.T.Helper()
	var dirs []string
	rig.Must(r.T, filepath.WalkDir(top, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			dirs = append(dirs, name)
		}
		return err
	}))
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	rig.Must(r.T, err)
	defer unix.Close(fd)
	for _, dir := range dirs {
		_, err := unix.InotifyAddWatch(fd, dir, unix.IN_OPEN)
		rig.Must(r.T, err)
	}
	r.Git(top, args...)
	events := make([]byte, 1<<16)
	n, _ := unix.Read(fd, events) // fails if there are none
	for events = events[:max(n, 0)]; len(events) > 0; {
		mask, end := binary.NativeEndian.Uint32(events[4:]), unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:])
		name := strings.TrimRight(string(events[unix.SizeofInotifyEvent:end]), "\x00")
		if events = events[end:]; name == "" || strings.HasPrefix(name, ".git") || strings.HasPrefix(name, ".wtfs:") {
			continue
		}
		if mask&unix.IN_ISDIR != 0 {
			name += "/"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestFirstStatusAndAddOpenNothingUnchanged(t *testing.T) {
	t.Parallel()
	rig.EachGit(t, func(t *testing.T, r *rig.Repo) {
		script(r, r.Base, "start repo --object-format=sha256 && echo '*.tmp' >src/.gitignore && save")
		for _, c := range []struct{ name, setup string }{
			{"plain", "true"},
			{"text-auto", "echo '* text=auto' >.gitattributes && save"},
			{"autocrlf", "git config core.autocrlf true"},
		} {
			script(r, r.Dir, c.setup)
			rig.Equal(t, c.name+": status opened", strings.Join(opened(r, r.Sandbox(c.name), "status"), " "), "")

			sandbox := r.Sandbox(c.name + "-add")
			rig.Write(t, sandbox+"/README", "edited\r\n")
			rig.Equal(t, c.name+": add -u opened", strings.Join(opened(r, sandbox, "add", "-u"), " "), "README")
		}
		// Git lists every directory for this, whatever its caches say.
		files := slices.DeleteFunc(opened(r, r.Sandbox("all"), "add", "-A"), func(name string) bool { return strings.HasSuffix(name, "/") })
		rig.Equal(t, "add -A opened", strings.Join(files, " "), "")
	})
}
