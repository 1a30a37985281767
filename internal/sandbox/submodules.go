package sandbox

import (
	"errors"
	"strings"
	"syscall"

	"github.com/wtfs-dev/wtfs/overlay"
)

// repointSubmodules makes the .git files that git itself has written lead to
// the git dir that the sandbox's writer now has. Those of the base need nothing,
// since each view makes their text. It needs op.
func (s *sandbox) repointSubmodules() error {
	f, w := s.files.Load(), s.worktree()
	if f == nil {
		return nil
	}
	gitDir := w.Admin
	if h := s.record().Hold; h != nil && !h.Unconfined {
		gitDir = s.inRuntime("git")
	}
	submodules, err := w.Submodules()
	for path, dir := range submodules {
		err = errors.Join(err, f.repoint(path+"/.git", gitDir, dir))
	}
	return errors.Join(err, w.UntieSubmodules())
}

func (f *files) repoint(path, gitDir, dir string) error {
	a, err := f.tree.Resolve(overlay.Root, path)
	if err != nil || a.GitFile || a.Mode&syscall.S_IFMT != syscall.S_IFREG || a.Size > syscall.PathMax {
		return nil // there is no pointer to mend
	}
	have, want := make([]byte, a.Size), "gitdir: "+gitDir+"/"+dir+"\n"
	if _, err := f.tree.Read(a.ID, have, 0); err != nil || string(have) == want || !strings.HasSuffix(string(have), "/"+dir+"\n") {
		return err
	}
	var op overlay.Op
	defer f.views.Invalidate(&op)
	if err := f.tree.Write(&op, a.ID, []byte(want), 0, false); err != nil {
		return err
	}
	size := int64(len(want))
	return f.tree.SetAttrs(&op, a.ID, overlay.Attrs{Size: &size})
}
