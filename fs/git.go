package fs

import (
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/wtfs-dev/wtfs/overlay"
)

// Git's hooks reach the daemon by looking up names at the top of a view that no
// listing shows. That needs no socket and no wtfs binary, so it works the same
// under confinement and in a container, and costs no more than starting cat.
const (
	// MonitorFile, followed by a token, names a file that holds the reply to
	// version 2 of git's fsmonitor hook.
	MonitorFile = ".wtfs:since:"
	// RefsFile never exists. Looking for it calls Host.RefsChanged.
	RefsFile = ".wtfs:refs"
)

// isQuestion reports whether a name is one of those, which no file may take.
func isQuestion(l overlay.Link) bool {
	return l.Parent == overlay.Root && (l.Name == RefsFile || strings.HasPrefix(l.Name, MonitorFile))
}

// SetGitDir changes where a public view's .git file points. Other views' pages
// are cached, so theirs must stay as they were mounted.
func (v *View) SetGitDir(dir string) { v.gitDir.Store(&dir) }

func (v *View) gitFile(a overlay.Attr) []byte {
	return []byte("gitdir: " + path.Join(*v.gitDir.Load(), a.GitSubdir) + "\n")
}

func (v *View) ask(question string, out *fuse.EntryOut) fuse.Status {
	if token, ok := strings.CutPrefix(question, MonitorFile); ok {
		out.NodeId, out.AttrValid = v.answers.add(v.changedSince(token)), forever
		return v.statAnswer(out.NodeId, &out.Attr)
	}
	if v.group.takesChanges(v) {
		v.group.host.RefsChanged()
	}
	return fuse.ENOENT
}

// monitored is change, for a request whose effect git must see however long it takes.
func (v *View) monitored(c change, apply func(*overlay.Op) error) fuse.Status {
	defer v.tree.Answered(time.Now())
	return v.change(c, apply)
}

func (v *View) changedSince(token string) []byte {
	paths, next, known := v.tree.ChangedSince(token)
	if paths = slices.Compact(mapGitDirs(paths)); !known || slices.ContainsFunc(paths, gitDiscards) {
		paths = []string{"/"}
	}
	reply := append([]byte(next), 0)
	for _, p := range paths {
		reply = append(append(reply, p...), 0)
	}
	return reply
}

// mapGitDirs stands a plain name in for all that is in a nested .git. Git
// discards such paths, and would miss that a directory has become a repository.
func mapGitDirs(paths []string) []string {
	for i, p := range paths {
		if at := strings.Index(p+"/", "/.git/"); at >= 0 {
			paths[i] = p[:at] + "/_git"
		}
	}
	return paths
}

var likeDotGit = regexp.MustCompile(`(?i)(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])`)

// gitDiscards reports whether a path has a name that some filesystem would take
// for .git. Git lists it as untracked, but ignores the monitor's report of it
// (verify_path, in untracked_cache_invalidate_path).
func gitDiscards(path string) bool {
	return strings.Contains(strings.ToLower(path), "git") && likeDotGit.MatchString(path) // the first is far faster
}

// answers holds the text of the latest monitor files. Each is a new node, so
// that nothing about it is ever stale in the kernel. Reading one that has been
// dropped, or that a dead process made, fails, and git then scans.
type answers struct {
	mu     sync.Mutex
	recent []answer
}

type answer struct {
	node uint64
	text []byte
}

const (
	maxAnswers = 16
	answerBit  = 1 << 62
)

func isAnswer(node uint64) bool { return node&answerBit != 0 }

func (s *answers) add(text []byte) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := answerBit | rand.Uint64N(answerBit)
	s.recent = append(s.recent, answer{node, text})
	s.recent = slices.Delete(s.recent, 0, max(0, len(s.recent)-maxAnswers))
	return node
}

func (s *answers) get(node uint64) ([]byte, fuse.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.recent {
		if a.node == node {
			return a.text, fuse.OK
		}
	}
	return nil, fuse.Status(syscall.ESTALE)
}

func (s *answers) drop(node uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.DeleteFunc(s.recent, func(a answer) bool { return a.node == node })
}

func (v *View) statAnswer(node uint64, out *fuse.Attr) fuse.Status {
	text, status := v.answers.get(node)
	*out = fuse.Attr{Ino: node, Mode: syscall.S_IFREG | 0o444, Nlink: 1, Size: uint64(len(text))}
	return status
}
