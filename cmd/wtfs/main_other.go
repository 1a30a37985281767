//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "wtfs needs Linux, for FUSE and namespaces; run it in a Linux virtual machine, or under WSL 2")
	os.Exit(1)
}
