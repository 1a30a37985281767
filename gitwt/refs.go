package gitwt

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// A Ref is the full name of a ref.
type Ref string

// BranchRef returns the ref of a branch.
func BranchRef(branch string) Ref { return Ref("refs/heads/" + branch) }

// Branch returns the name of a branch from its ref.
func (r Ref) Branch() string { return strings.TrimPrefix(string(r), "refs/heads/") }

// Under reports whether r starts with prefix.
func (r Ref) Under(prefix Ref) bool { return strings.HasPrefix(string(r), string(prefix)) }

// Refs maps refs to what they point at.
type Refs map[Ref]OID

// OwnRefs is where wtfs keeps its pins: some for each sandbox, live or removed.
const OwnRefs Ref = "refs/wtfs/"

// refPatterns select the refs at or under any of them. A pattern selects wtfs's
// own, of which there can be thousands, only if it is under OwnRefs itself.
type refPatterns []Ref

func (patterns refPatterns) match(ref Ref) bool {
	return slices.ContainsFunc(patterns, func(p Ref) bool {
		rest, ok := strings.CutPrefix(string(ref), strings.TrimSuffix(string(p), "/"))
		return ok && (rest == "" || rest[0] == '/') && ref.Under(OwnRefs) == p.Under(OwnRefs)
	})
}

// Refs returns the refs at or under some patterns, and apart from them the
// targets of those that are symbolic. "refs/" selects all but wtfs's own.
func (r *Repo) Refs(patterns ...Ref) (direct Refs, symbolic map[Ref]Ref, err error) {
	patterns = slices.DeleteFunc(slices.Clone(patterns), func(p Ref) bool { return p == "" })
	if !r.Reftable() {
		return r.readRefFiles(patterns)
	}
	direct, symbolic, err = r.forEachRef(patterns)
	maps.DeleteFunc(direct, func(ref Ref, _ OID) bool { return symbolic[ref] != "" || !refPatterns(patterns).match(ref) })
	return direct, symbolic, err
}

// forEachRef asks git. It reads no object, and resolves the symbolic refs too.
func (r *Repo) forEachRef(patterns []Ref) (all Refs, symbolic map[Ref]Ref, err error) {
	args := []string{"for-each-ref", "--format=%(objectname) %(refname) %(symref)"}
	for _, p := range patterns {
		if p != "" {
			args = append(args, string(p))
		}
	}
	out, err := r.Output(args...)
	all, symbolic = Refs{}, map[Ref]Ref{}
	for line := range strings.Lines(out) {
		if f := strings.Split(strings.TrimSuffix(line, "\n"), " "); len(f) == 3 {
			if all[Ref(f[1])] = OID(f[0]); f[2] != "" {
				symbolic[Ref(f[1])] = Ref(f[2])
			}
		}
	}
	return all, symbolic, err
}

// Resolve returns what a ref points at, or "" if it does not exist.
func (g Git) Resolve(ref Ref) (OID, error) {
	id, err := g.Line("rev-parse", "--verify", "--quiet", string(ref))
	if ExitStatus(err) == 1 {
		return "", nil
	}
	return OID(id), err
}

// A RefUpdate moves a ref from Old to New. An empty Old creates it and an empty
// New deletes it. With Force, Old is not checked.
type RefUpdate struct {
	Ref      Ref
	Old, New OID
	Force    bool
}

func (u RefUpdate) command() string {
	switch {
	case u.New == "":
		return fmt.Sprintf("delete %s\x00%s\x00", u.Ref, u.Old)
	case u.Old == "" && !u.Force:
		return fmt.Sprintf("create %s\x00%s\x00", u.Ref, u.New)
	}
	return fmt.Sprintf("update %s\x00%s\x00%s\x00", u.Ref, u.New, u.Old)
}

// UpdateRefs makes all the updates or none, with reason in their reflogs.
func (r *Repo) UpdateRefs(reason string, updates ...RefUpdate) error {
	var script strings.Builder
	deletes := false
	for _, u := range updates {
		script.WriteString("option no-deref\x00" + u.command())
		deletes = deletes || u.New == ""
	}
	if script.Len() == 0 {
		return nil
	}
	if deletes {
		r.refsMu.Lock()
		defer r.refsMu.Unlock()
	}
	// Without the commit, a kill of this process halfway through the script would apply half.
	return r.With("-c", "core.filesRefLockTimeout=2000", "-c", "core.packedRefsTimeout=5000", "-c", "reftable.lockTimeout=5000").
		Input("start\x00"+script.String()+"commit\x00").Run("update-ref", "-z", "--stdin", "-m", "wtfs: "+reason)
}

// ForgetBranch deletes a deleted branch's settings, as 'git branch -d' does.
func (r *Repo) ForgetBranch(ref Ref) error {
	r.configMu.Lock()
	defer r.configMu.Unlock()
	if config, _ := os.ReadFile(r.Path("config")); !strings.Contains(string(config), "[branch "+Quote(ref.Branch())+"]") {
		return nil
	}
	return r.editConfig("--remove-section", "branch."+ref.Branch())
}

// ValidRefPart reports whether s may be any part of a ref's name, the last or
// the only one included.
func ValidRefPart(s string) bool {
	return s != "@" && !strings.Contains(s, "/") && Ref("refs/"+s).Valid()
}

// Valid reports whether r is the name of a ref under refs/, by the rules of
// git-check-ref-format(1).
func (r Ref) Valid() bool {
	name := string(r)
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return r.Under("refs/") && !strings.HasSuffix(name, ".") && !strings.Contains(name, "..") && !strings.Contains(name, "@{") &&
		!strings.ContainsAny(name, "~^:?*[\\\x7f") && !strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' })
}
