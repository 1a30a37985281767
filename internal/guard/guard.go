// Package guard gives a confined agent a git dir of its own, and carries its
// work from there into the repository.
//
// Read-only mounts alone cannot guard a repository: git locks packed-refs to
// delete even a pseudo-ref, and all worktrees share one stash and one config.
// So the agent gets a whole private git dir. It borrows the repository's
// objects through a read-only alternate, starts from a copy of its refs and
// config, and can do as it likes. Sync copies out new objects, the worktree's
// state, and those refs that are the sandbox's to move, and copies in the refs
// that others have moved.
//
// Everything in the private dir is the agent's to corrupt. It is read as data,
// through a mirror.Dir, and git is never run on it from outside.
//
// # The exchange
//
// Refs are merged three ways. The ledger has the value on which both sides last
// agreed, so the side that differs from it has moved the ref. What the agent may
// not move is put back, and the commits that it had put there are pinned. The
// rest goes one way: settings and hooks in, objects out, and the worktree's state
// in when a hold begins and out while it lasts. Stamps of stat data skip each part
// while nothing has changed.
//
// Sync is called from FUSE requests, as each of the agent's git commands starts
// and changes refs. So nothing that holds a Guard's lock may touch the sandbox's
// own .git file.
package guard

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// Config describes a sandbox's guard.
type Config struct {
	Worktree gitwt.Worktree
	Home     string // a directory for the guard, kept from one hold to the next

	// Inside is where the agent finds the private dir, as "git", beside the
	// repository's common dir, as "repo".
	Inside string

	Branch    gitwt.Ref // the sandbox's own; empty if no ref is to be published
	Pins      gitwt.Ref // a prefix for refs that keep its private commits from gc
	RefsFile  string    // looked up by a hook to have Sync called
	Container bool      // the agent is any user, with none of the user's global config

	// Reserved reports whether a branch is the trunk's or another sandbox's.
	Reserved func(gitwt.Ref) bool
}

// A Guard is an open private git dir. It is safe for concurrent use.
type Guard struct {
	Config
	repo *gitwt.Repo

	// mu guards the fields below, and is held for the whole of an exchange.
	mu                     sync.Mutex
	private, admin, common mirror.Dir
	ledger                 ledger
	closed                 bool

	// The stamps are those of the last time that each was dealt with.
	sharedRefs, privateRefs, state gitwt.Stamp
}

// DoorDir is the directory in the private dir where wtfs looks for its socket.
const DoorDir = "wtfs"

// GitDir returns where the private git dir of a guard's home is.
func GitDir(home string) string { return filepath.Join(home, "git") }

// Open opens a guard. Unless a hold is being resumed, Enter comes next.
func Open(c Config) (g *Guard, err error) {
	g = &Guard{Config: c, repo: c.Worktree.Repo}
	if err := os.MkdirAll(c.Home, 0o700); err != nil {
		return nil, err
	}
	for dir, name := range map[*mirror.Dir]string{&g.private: GitDir(c.Home), &g.admin: c.Worktree.Admin, &g.common: g.repo.CommonDir} {
		if *dir, err = mirror.Open(name); err != nil {
			g.Close()
			return nil, err
		}
	}
	g.private.Shared = c.Container
	if err := g.ledger.load(c.Home); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Close releases g without publishing anything.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for _, dir := range [...]mirror.Dir{g.private, g.admin, g.common} {
		if dir.Root != nil {
			_ = dir.Close() // only a handle
		}
	}
}

// Enter makes the private dir what the worktree is now, for a new hold.
func (g *Guard) Enter() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.prepare(); err != nil {
		return err
	}
	return g.load()
}

// Rewrite publishes, lets change alter the worktree, and passes the result to the agent.
func (g *Guard) Rewrite(change func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.sync(); err != nil {
		return err
	}
	return errors.Join(change(), g.load())
}

// Sync exchanges changes between the private dir and the repository.
func (g *Guard) Sync() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	return g.sync()
}

// Publish is Sync if the agent has done anything, and otherwise costs a few stats.
func (g *Guard) Publish() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.state != "" && g.state == g.stateStamp() && g.privateRefs != "" && g.privateRefs == g.privateRefsStamp() {
		return nil
	}
	return g.sync()
}

// Still publishes, and runs use before anything more can be published. It tells
// use whether the agent's git was between two steps of a command.
func (g *Guard) Still(use func(busy bool) error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return use(false)
	}
	before := g.stateStamp()
	if err := g.sync(); err != nil {
		return err
	}
	_, unlocked := g.private.Lstat("index.lock")
	return use(unlocked == nil || g.stateStamp() != before)
}

// sync needs g.mu, as does every unexported method.
func (g *Guard) sync() error {
	if err := g.syncConfig(); err != nil {
		return err
	}
	// What points at objects is read before the objects are copied, and goes
	// out after them, so the repository never has a pointer to nothing for long.
	state := g.stateStamp()
	return errors.Join(g.syncRefs(false), g.publishState(state))
}

// Leave publishes for the last time, and frees what the repository now has too.
func (g *Guard) Leave() error {
	defer g.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.sync(); err != nil {
		return err
	}
	if deepened := g.deepened(); deepened || g.ledger.Deepened {
		g.ledger.Deepened, g.ledger.dirty = deepened, true
		return g.ledger.save()
	}
	// Reflogs that only the agent had would come to name pruned commits.
	return errors.Join(g.dropPublishedObjects(), g.private.RemoveAll("logs/refs/heads"), g.private.RemoveAll("logs/refs/remotes"))
}

// prepare makes the private dir a git dir, and clears the locks of an agent that was killed.
func (g *Guard) prepare() error {
	err := errors.Join(
		g.private.MakeDir("refs"),
		g.private.MakeDir(DoorDir),
		g.ensureConfig(),
		g.loadShallow())
	for _, name := range [...]string{"info/exclude", "info/attributes", "info/grafts"} {
		err = errors.Join(err, g.loadShared(name))
	}
	if g.inRepository("git-crypt") && !g.Container {
		_ = g.private.Symlink("../repo/git-crypt", "git-crypt") // its filter looks for the keys here
	}
	if g.Container {
		err = errors.Join(err, g.private.Share())
	}
	return errors.Join(err, g.private.Walk(".", func(name string, e fs.DirEntry) (bool, error) {
		if strings.HasSuffix(name, ".lock") && !e.IsDir() {
			return false, g.private.Remove(name)
		}
		return path.Base(name) != "objects", nil
	}))
}

// loadShallow gives the agent the repository's shallow boundary. If it has made
// one of its own it keeps that too, since it still has the commits.
func (g *Guard) loadShallow() error {
	if g.ledger.Deepened {
		ours, _ := g.common.Text("shallow")
		theirs, _ := g.private.Text("shallow")
		if ids := slices.Compact(slices.Sorted(strings.FieldsSeq(ours + theirs))); len(ids) > 0 {
			return g.private.Put("shallow", strings.Join(ids, "\n")+"\n", 0o666)
		}
	}
	return mirror.CopyFile(g.private, g.common, "shallow")
}
