// Package include brings files from one of the user's checkouts into new
// sandboxes: the ignored ones that .worktreeinclude names, and for --dirty the
// uncommitted ones.
//
// # Steps
//
// Git selects the included paths. A scan compares them, by stat data, with the
// index of the snapshot: a stack whose files are below overlay.Staging. If they
// differ, the difference is imported into a fork, which becomes the snapshot
// when it is whole. Placing forks the snapshot and moves its files into one
// commit's tree. Each sandbox of that commit is a fork of the placed stack.
// Last, the commit's files are compared with the checkout's, to date them.
//
// # Why stat data is enough
//
// Every change to a file sets its ctime, but only to the tick of a coarse clock.
// So nothing is read until the clock has left its ctime behind, and it is
// checked again afterwards. A file that was changing, or that somebody had open
// for writing and so could change through a mapping, is unsteady: it is copied
// again each time.
package include
