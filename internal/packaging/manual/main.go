// Command manual writes wtfs's man pages and shell completions below a prefix,
// such as /usr. It is a program of its own so that wtfs need not link a
// Markdown renderer.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/wtfs-dev/wtfs/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual PREFIX")
	}
	in := func(dir string) string {
		dir = filepath.Join(os.Args[1], "share", dir)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			log.Fatal(err)
		}
		return dir
	}
	root := cli.Root()
	root.DisableAutoGenTag = true
	err := errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "wtfs", Manual: "wtfs manual"}, in("man/man1")),
		root.GenBashCompletionFileV2(in("bash-completion/completions")+"/wtfs", true),
		root.GenZshCompletionFile(in("zsh/site-functions")+"/_wtfs"),
		root.GenFishCompletionFile(in("fish/vendor_completions.d")+"/wtfs.fish", true))
	if err != nil {
		log.Fatal(err)
	}
}
