package gitwt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// Refs that are files are read here, as gitrepository-layout(5) describes them,
// because each git command of a held sandbox waits for that. Only git writes them.

// ParsePackedRefs returns the wanted refs in a packed-refs file, and whether git
// would have taken all of its lines.
func ParsePackedRefs(text string, want func(Ref) bool) (refs Refs, sound bool) {
	refs, sound = Refs{}, text == "" || strings.HasSuffix(text, "\n")
	for line := range strings.Lines(text) {
		switch id, name, named := strings.Cut(strings.TrimSuffix(line, "\n"), " "); {
		case line[0] == '#' || line[0] == '^': // the header, or what a tag peels to
		case !named:
			sound = false
		case !want(Ref(name)) || !Ref(name).Valid():
		case OID(id).Valid():
			refs[Ref(name)] = OID(id)
		default:
			sound = false
		}
	}
	return refs, sound
}

// readRefFiles is Refs without reftable. Like git, it reads the loose refs first:
// one that is being packed is then seen at least once.
func (r *Repo) readRefFiles(patterns refPatterns) (direct Refs, symbolic map[Ref]Ref, err error) {
	loose := map[Ref]string{}
	for _, p := range patterns {
		if err := r.readLoose(Ref(strings.TrimSuffix(string(p), "/")), loose); err != nil {
			return nil, nil, err
		}
	}
	packed, err := os.ReadFile(r.Path("packed-refs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	direct, sound := ParsePackedRefs(string(packed), patterns.match)
	if !sound {
		return nil, nil, fmt.Errorf("%s is damaged; run 'git fsck'", r.Path("packed-refs"))
	}
	symbolic = map[Ref]Ref{}
	for ref, text := range loose {
		delete(direct, ref) // even a broken loose ref hides the packed one
		if value, ok := ParseHead(text); ok && value.Ref != "" {
			symbolic[ref] = value.Ref
		} else if ok {
			direct[ref] = value.Commit
		}
	}
	return direct, symbolic, nil
}

// readLoose adds the text of each loose ref at or under name. It follows
// symlinks, as git does.
func (r *Repo) readLoose(name Ref, into map[Ref]string) error {
	if !(name + "/x").Valid() { // a lock, or something else that leads to no ref
		return nil
	}
	text, err := os.ReadFile(r.Path(string(name)))
	if err == nil && name.Valid() {
		into[name] = string(text)
	}
	var entries []fs.DirEntry
	if errors.Is(err, syscall.EISDIR) {
		entries, err = os.ReadDir(r.Path(string(name)))
	}
	if err != nil && !mirror.Absent(err) {
		return err
	}
	for _, e := range entries {
		if child := name + "/" + Ref(e.Name()); child+"/" != OwnRefs {
			if err := r.readLoose(child, into); err != nil {
				return err
			}
		}
	}
	return nil
}
