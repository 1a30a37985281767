package repos

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wtfs-dev/wtfs/internal/rig"
)

var full = flag.Bool("scale", false, "use the sizes in docs/repositories.md, which take minutes, in place of small ones")

func sized(small, large int) int {
	if *full {
		return large
	}
	return small
}

// imported returns a repository with no checkout, to which write has added a commit.
func imported(t *testing.T, write func(stream io.Writer)) *rig.Repo {
	t.Helper()
	if !*full {
		t.Parallel()
	}
	r := rig.Empty(t)
	r.Git(r.Base, "init", "-q", r.Dir)
	commit(r, "", write)
	return r
}

func commit(r *rig.Repo, from string, write func(stream io.Writer)) {
	r.T.Helper()
	cmd := r.Command(r.Dir, "git", "-c", "core.compression=1", "fast-import", "--quiet", "--depth=4000")
	in, err := cmd.StdinPipe()
	rig.Must(r.T, err)
	rig.Must(r.T, cmd.Start())
	stream := bufio.NewWriter(in)
	fmt.Fprint(stream, "commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\n"+from)
	write(stream)
	rig.Must(r.T, stream.Flush())
	rig.Must(r.T, in.Close())
	rig.Must(r.T, cmd.Wait())
}

func putFile(stream io.Writer, path, text string) {
	fmt.Fprintf(stream, "M 644 inline %s\ndata %d\n%s\n", path, len(text), text)
}

// measure logs what a step costs the daemon. The CPU time of the git commands
// that it keeps running is counted too.
func measure(r *rig.Repo, what string, step func()) {
	r.T.Helper()
	pid := strconv.Itoa(r.Daemon().PID)
	before, start := cpuTicks(pid), time.Now()
	step()
	took := time.Since(start).Round(time.Millisecond)
	peak := regexp.MustCompile(`VmHWM:\s*(.*)`).FindStringSubmatch(rig.Read(r.T, "/proc/"+pid+"/status"))[1]
	r.T.Logf("%s: %v, daemon CPU %d ms, peak %s", what, took, 10*(cpuTicks(pid)-before), peak)
}

func cpuTicks(pid string) (ticks int) {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	if _, rest, found := strings.Cut(string(stat), ") "); found {
		for _, field := range strings.Fields(rest)[11:15] { // its own, and its finished children's
			n, _ := strconv.Atoi(field)
			ticks += n
		}
	}
	tasks, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, task := range tasks {
		children, _ := os.ReadFile("/proc/" + pid + "/task/" + task.Name() + "/children")
		for child := range strings.FieldsSeq(string(children)) {
			ticks += cpuTicks(child)
		}
	}
	return ticks
}

// threeSandboxes makes one of a new commit, one of the same, and one of the next.
func threeSandboxes(r *rig.Repo, edit string) (last string) {
	r.T.Helper()
	r.WTFS("new", "keeps-the-daemon", "--from", r.Sh(r.Dir, `git commit-tree -m empty "$(git mktree </dev/null)"`))
	measure(r, "first sandbox", func() { r.Sandbox("first") })
	measure(r, "same commit", func() { r.Sandbox("same") })
	commit(r, "from refs/heads/main^0\n", func(stream io.Writer) { putFile(stream, edit, "edited\n") })
	measure(r, "next commit", func() { last = r.Sandbox("next") })
	measure(r, "first status", func() { rig.Equal(r.T, "status", r.Git(last, "status", "--porcelain"), "") })
	rig.Equal(r.T, edit, rig.Read(r.T, last+"/"+edit), "edited\n")
	return last
}

func TestScaleManyFiles(t *testing.T) {
	for _, n := range []int{sized(200, 100_000), sized(2000, 1_000_000)} {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			path := func(i int) string { return fmt.Sprintf("%d/%d/%d.c", i/10_000, i/50%200, i) }
			r := imported(t, func(stream io.Writer) {
				putFile(stream, ".gitattributes", "* text=auto\n*.bat eol=crlf\n")
				putFile(stream, "make.bat", "a\n")
				for i := range n {
					putFile(stream, path(i), strconv.Itoa(i))
				}
			})
			sandbox := threeSandboxes(r, path(0))
			rig.Equal(t, "the last file", rig.Read(t, sandbox+"/"+path(n-1)), strconv.Itoa(n-1))
			rig.Equal(t, "make.bat", rig.Read(t, sandbox+"/make.bat"), "a\r\n")
			measure(r, "find", func() { rig.Equal(t, "files", r.Sh(sandbox, "find . -name '*.c' | wc -l"), strconv.Itoa(n)) })
		})
	}
}

func TestScaleWideDirectory(t *testing.T) {
	n := sized(3000, 100_000)
	r := imported(t, func(stream io.Writer) {
		for i := range n {
			putFile(stream, fmt.Sprint("wide/", i), strconv.Itoa(i))
		}
	})
	sandbox := threeSandboxes(r, "wide/0")
	measure(r, "ls -l", func() { rig.Equal(t, "lines", r.Sh(sandbox, "ls -l wide | wc -l"), strconv.Itoa(n+1)) })
}

func TestScaleLargeBlob(t *testing.T) {
	const line = 64
	n := sized(3<<20, 2<<30+line) / line
	r := imported(t, func(stream io.Writer) {
		fmt.Fprintf(stream, "M 644 inline large\ndata %d\n", n*line)
		for i := range n {
			fmt.Fprintf(stream, "%063d\n", i)
		}
	})
	sandbox := threeSandboxes(r, "small")
	measure(r, "read the end", func() { rig.Equal(t, "last line", r.Run(sandbox, "tail", "-1", "large"), fmt.Sprintf("%063d", n-1)) })
	var sum string
	measure(r, "read it all", func() { sum = r.Sh(sandbox, "cksum <large") })
	rig.Equal(t, "checksum", sum, r.Sh(r.Dir, "git cat-file blob main:large | cksum"))
}

func TestScaleLongDeltaChain(t *testing.T) {
	n := sized(300, 4000)
	var text strings.Builder
	r := imported(t, func(stream io.Writer) {
		for i := range n {
			fmt.Fprintf(&text, "line %09d\n", i)
			putFile(stream, fmt.Sprintf("chain/%04d", i), text.String())
		}
	})
	r.Sh(r.Dir, fmt.Sprintf("git verify-pack -s .git/objects/pack/*.idx | grep -q 'chain length = %d:'", n-10))
	sandbox := threeSandboxes(r, "small")
	var sum string
	measure(r, "read, deepest first", func() { sum = r.Sh(sandbox, "ls -r chain/* | xargs cat | cksum") })
	rig.Equal(t, "checksum", sum, r.Sh(r.Dir, "git archive main chain | tar -x && ls -r chain/* | xargs cat | cksum"))
}
