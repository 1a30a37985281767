// Package gitwt is everything that wtfs knows about git.
//
// # Terms
//
// A Repo is the common dir, which all worktrees share. A Worktree is a sandbox's
// admin dir in it. Its state is what that holds besides HEAD: the index, any
// operation in progress, and the git dirs of its submodules. A pin is a ref under
// OwnRefs that keeps objects from gc. Checkouts turns a commit into a manifest,
// reads the files in one, and writes the index that git would have after checking
// it out.
//
// # What git is asked
//
// Git decides whatever has rules, such as what is ignored, changed or converted,
// and makes every change to a ref that others can see. This package reads and
// writes git's files itself only where the format is documented and starting git
// would cost too much: a new admin dir and its index, small blobs, and refs that
// are files.
//
// # Trust
//
// A sandbox's files are an agent's, and the daemon is not confined. So git is
// always told its git dir, and never finds one through a .git file that an agent
// has had. Among a sandbox's files it runs no hook and starts no filter (see
// Worktree.In), and never looks into a nested repository by itself.
//
// # Concurrency
//
// Git and Worktree are values, and Repo and Checkouts are safe for concurrent use.
// A git among a sandbox's files is served by this same process, so whoever waits
// for one must hold no lock that a FUSE request needs. Checkouts.ReadAt is called
// from such requests, and never waits for a manifest to be built.
package gitwt
