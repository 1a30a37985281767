//go:build linux

// Command wtfs gives each coding agent its own git worktree, instantly, and
// keeps agents from stepping on each other.
package main

import (
	"log"
	"os"

	"github.com/wtfs-dev/wtfs/internal/cli"
	"github.com/wtfs-dev/wtfs/internal/confine"
	"github.com/wtfs-dev/wtfs/internal/daemon"
)

func main() {
	// wtfs starts copies of itself for these roles.
	if len(os.Args) == 3 {
		switch os.Args[1] {
		case confine.StageCommand:
			os.Exit(confine.Stage(os.Args[2]))
		case daemon.ServeCommand:
			exit(daemon.Serve(cli.Version()))
		case daemon.SuperviseCommand:
			exit(daemon.Supervise(os.Args[2]))
		}
	}
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func exit(err error) {
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
