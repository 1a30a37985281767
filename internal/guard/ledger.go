package guard

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// A ledger is what the guard remembers, out of the agent's reach.
type ledger struct {
	// Agreed has the value of each ref when both sides last had the same. A
	// side that differs from it has moved the ref.
	Agreed gitwt.Refs
	// Owned has the refs, besides its branch, that the sandbox may move: those
	// that it made, or had checked out when a hold began.
	Owned map[gitwt.Ref]bool
	// Deepened says that the last hold ended with a shallow boundary of the agent's own.
	Deepened bool
	// Config is the stamp of the agent's config and hooks, and their sources.
	Config gitwt.Stamp
	// Sources has the config files that git last read or looked for.
	Sources []string
	// Hooks has the target of each link that was made to a hook of the user's.
	Hooks map[string]string

	file  string
	dirty bool
}

func (l *ledger) load(home string) error {
	*l = ledger{Agreed: gitwt.Refs{}, Owned: map[gitwt.Ref]bool{}, file: filepath.Join(home, "ledger")}
	data, err := os.ReadFile(l.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && len(data) > 0 {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(l)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", l.file, err)
	}
	return nil
}

func (l *ledger) save() error {
	if !l.dirty {
		return nil
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(l); err != nil {
		return err
	}
	l.dirty = false
	// It is not synced, since a commit waits for it. An empty or old ledger
	// makes the sides seem to conflict, and then both values are kept.
	if err := os.WriteFile(l.file+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(l.file+".new", l.file)
}

func (l *ledger) agree(ref gitwt.Ref, id gitwt.OID) {
	if l.Agreed[ref] == id {
		return
	}
	l.dirty = true
	if l.Agreed[ref] = id; id == "" {
		delete(l.Agreed, ref)
		delete(l.Owned, ref)
	}
}

func (g *Guard) adopt(ref gitwt.Ref) {
	if ref != "" && !g.owns(ref) && !g.Reserved(ref) {
		g.ledger.Owned[ref], g.ledger.dirty = true, true
	}
}

func (g *Guard) owns(ref gitwt.Ref) bool {
	return g.Branch != "" && (ref == g.Branch || g.ledger.Owned[ref] && !g.Reserved(ref))
}

// mayMove reports whether the agent's change to a ref goes to the repository.
func (g *Guard) mayMove(ref gitwt.Ref, shared gitwt.Refs) bool {
	switch {
	case g.Branch == "":
		return false
	case ref == g.Branch || ref.Under("refs/remotes/"):
		return true
	case g.owns(ref):
		return !g.Worktree.CheckedOutElsewhere(ref)
	case shared[ref] != "" || g.Reserved(ref):
		return false
	case ref.Under("refs/tags/"): // git prefers a tag to the branch of its name
		return shared["refs/heads/"+ref[len("refs/tags/"):]] == ""
	}
	return ref.Under("refs/heads/") || ref.Under("refs/notes/")
}
