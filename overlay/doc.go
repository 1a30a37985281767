// Package overlay is a sandbox's file tree: a base that comes from git, under a
// stack of layers that record how the tree differs from it. It keeps POSIX's
// rules and knows nothing of FUSE or git.
//
// # Terms
//
// A node is a file, directory or other object, known by an id that lasts for
// its whole life: through renames, copy-up, forks and restarts. Base nodes take
// their ids from their place in the manifest, and others from the journal's
// counter.
//
// A layer holds node records, directory entries and content files. The nearest
// record to the top wins. Only the top layer of a stack is written; the others
// are frozen, and shared by every fork and checkpoint that descends from them.
// Each id that a layer mentions is smaller than the id of the layer above it.
//
// Copy-up gives a file a content file in the top layer. It happens at the first
// change of its bytes, never for a rename or a change of attributes.
//
// An orphan is a node with no name, which a process may still have open.
//
// # Order of writes
//
// A content file is at least as long as its record says: it grows before the
// record does and shrinks after. A copy is synced before a record points at it,
// so a power cut cannot lose bytes that were durable before the copy-up. A
// content file is deleted only when the journal has durably forgotten it. New
// bytes are not synced unless the caller asks, so after a power cut a file can
// be shorter than its record; it is then as long as it really is.
//
// # Locks
//
// In this order: Tree.writers, a node's content lock, Tree.mu, Store.mu.
// File contents are read and written without Tree.mu, so a slow file delays
// only itself. Callbacks run with Tree.mu held and must not call the Tree.
//
// Methods report what POSIX calls errors as bare syscall.Errno values.
package overlay
