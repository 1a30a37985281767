// Package fs shows an overlay.Tree to the kernel through FUSE. It is the only
// package that knows go-fuse.
//
// # Views
//
// A View is one mount, with a FUSE connection of its own, so what a caller may
// do follows from the view that it came through. The views of one Tree form a
// Group, in which at most one takes changes at a time.
//
// # Caching
//
// A round trip costs more than almost anything that a request asks for, so the
// kernel is told to keep names, absences, attributes, listings and pages for
// ever. It keeps the writing view's cache right by itself. Every other view that
// knows a changed node is invalidated before the change is acknowledged.
//
// Only a public view sees opens, because it must refuse some. The others answer
// ENOSYS, after which the kernel opens their files without asking.
//
// # Takeover
//
// Node ids are durable and handles are only flags, so any process with the
// journal and a connection's descriptor can carry on serving it. The kernel
// resends what was left unanswered, and the Tree recognises what it has
// already done. Only the kernel's lookup counts are lost; a view that was
// adopted takes every older node to be in use until it is unmounted.
//
// # Deadlocks
//
// An invalidation waits for the kernel's lock on a directory or page, which a
// request to that view may hold. So no lock that a request needs is held while
// invalidating, only the writing view invalidates, it stops waiting for its own
// kernel when it stops serving, and a connection whose workers are all stuck
// gets another. Invalidations are written by the Keeper: a killed thread that
// was writing one cannot die until that request is answered, and would keep the
// journal locked against the process that could.
//
// Nothing in the serving process may touch its own mounts, except through a
// child that it starts with its working directory elsewhere.
package fs
