// Package sandbox is the life of a repository's sandboxes: making, mounting,
// holding, merging and removing them. It joins a tree of files (overlay), its
// mounts (fs) and its worktree (gitwt). A Manager has them all, and its exported
// methods serve the API's.
//
// # Records and phases
//
// A sandbox is a record in the journal. The record's id is never used again, and
// names all else that it owns: a stack of layers, git's admin dir, the refs
// under refs/wtfs/ID/ that pin its objects, and a directory in the state
// directory. Its name is a label, which is free again once it is removed.
//
//	creating ──▶ mounted ◀──▶ parked ◀── returning
//	                │           │            ▲
//	                ▼           │            │
//	             removing ◀─────┘            │
//	                └───────────────────▶ removed
//
// One that is mounted or parked is live. From any phase, purging ends it. A
// merge works in a nameless fork, whose phase is scratch.
//
// A change that has several steps enters its phase before it takes the first,
// and each step can be repeated. So the next daemon needs only the record to
// finish or undo what a killed one began (recover.go). Git does not sync its
// files, and what a power cut does to them is mended apart (checkgit.go).
//
// # Holds
//
// One view of a sandbox takes writes: the public one, or during a hold the
// holder's. A confined holder also gets a guard, which is a git dir of its own,
// and a door, a socket through which the API grants it this sandbox alone.
// Whatever reads the sandbox's commits publishes the guard's first.
//
// # Work
//
// Nothing is removed unasked before a survey has found no work in it, and
// whatever the survey cannot read counts as work. The files are then unmounted,
// and the removal goes ahead only if they are still as surveyed.
//
// # Locks
//
// In this order:
//
//	Manager.queue     one merge at a time, or an eject
//	Manager.sweeping  one sweep at a time
//	sandbox.op        one change to a sandbox; the source's before its fork's
//	Manager.building  keeps a new manifest from collection until a record has it
//	statusCache.mu    one 'git status' in a sandbox
//
// Git runs in the sandbox's mounts under any of those, so a FUSE request must
// wait for none of them. It may take the rest, under which no mount is used:
//
//	Manager.injecting    keeps a confinement's descriptor open
//	Manager.mountPoints  making and removing the directories that lead to views
//	sandbox.viewing      refreshing the read-only git dir
//	refusalLog.mu
//	Manager.mu           the maps
//	chores.mu
//
// A record is replaced and never modified, so reading one takes no lock.
package sandbox
