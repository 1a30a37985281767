package guard

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// The private dir's refs are files, whatever the repository's are. Those that
// came from the repository are in packed-refs, and git puts the agent's own
// changes in loose files above them.

// parsePackedRefs passes over any line that the agent has spoilt.
func parsePackedRefs(text string) gitwt.Refs {
	refs, _ := gitwt.ParsePackedRefs(text, func(gitwt.Ref) bool { return true })
	return refs
}

func formatPackedRefs(refs gitwt.Refs) string {
	var text strings.Builder
	text.WriteString("# pack-refs with: sorted \n")
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		text.WriteString(string(refs[ref]) + " " + string(ref) + "\n")
	}
	return text.String()
}

// readRefs returns the agent's refs. Like git, it reads the loose ones first: a
// ref that is being packed is then seen at least once.
func (g *Guard) readRefs() (gitwt.Refs, error) {
	loose := gitwt.Refs{}
	err := g.private.Walk("refs", func(name string, e fs.DirEntry) (bool, error) {
		if ref := gitwt.Ref(name); e.Type().IsRegular() && ref.Valid() {
			text, err := g.private.Text(name)
			if id := gitwt.OID(strings.TrimSpace(text)); id.Valid() {
				loose[ref] = id
			}
			return false, err
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	text, err := g.private.Text("packed-refs")
	refs := parsePackedRefs(text)
	maps.Copy(refs, loose)
	return refs, err
}

var errLocked = errors.New("the agent's git holds a lock")

// locked runs change while it holds git's lock on a file.
func (g *Guard) locked(name string, change func() error) error {
	f, err := g.private.OpenFile(name+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return errLocked
	}
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), change(), g.private.Remove(name+".lock"))
}

// writeRefs gives the agent the repository's values of some refs. One that the
// agent has moved meanwhile keeps the agent's value, in its loose file.
func (g *Guard) writeRefs(updates []gitwt.RefUpdate) error {
	if len(updates) == 0 {
		return nil
	}
	return g.locked("packed-refs", func() error {
		text, err := g.private.Text("packed-refs")
		if err != nil {
			return err
		}
		packed := parsePackedRefs(text)
		for _, u := range updates {
			if packed[u.Ref] = u.New; u.New == "" {
				delete(packed, u.Ref)
			}
		}
		err = g.private.Put("packed-refs", formatPackedRefs(packed), 0o666)
		for _, u := range updates {
			if u.Old != "" && err == nil {
				err = g.dropLoose(u)
			}
		}
		return err
	})
}

func (g *Guard) dropLoose(u gitwt.RefUpdate) error {
	name := string(u.Ref)
	if info, err := g.private.Lstat(name); err != nil || info.IsDir() {
		return nil //nolint:nilerr // it is only packed
	}
	return g.locked(name, func() error {
		if text, err := g.private.Text(name); err != nil || strings.TrimSpace(text) != string(u.Old) {
			return err
		}
		return g.private.Remove(name)
	})
}
