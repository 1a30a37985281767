package gitwt

import (
	"fmt"
	"os"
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

// Refs returns the refs that match the patterns, or all, and apart from them
// the targets of those that are symbolic.
func (g Git) Refs(patterns ...Ref) (direct Refs, symbolic map[Ref]Ref, err error) {
	args := []string{"for-each-ref", "--format=%(objectname) %(refname) %(symref)"}
	for _, p := range patterns {
		args = append(args, string(p))
	}
	out, err := g.Output(args...)
	direct, symbolic = Refs{}, map[Ref]Ref{}
	for line := range strings.Lines(out) {
		switch f := strings.Split(strings.TrimSuffix(line, "\n"), " "); {
		case len(f) != 3:
		case f[2] == "":
			direct[Ref(f[1])] = OID(f[0])
		default:
			symbolic[Ref(f[1])] = Ref(f[2])
		}
	}
	return direct, symbolic, err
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

// DropBrokenRef deletes a loose ref that a power cut has left empty, which git
// can neither read nor replace.
func (r *Repo) DropBrokenRef(ref Ref) {
	if info, err := os.Lstat(r.Path(string(ref))); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		_ = os.Remove(r.Path(string(ref))) // git says so if it is still in the way
	}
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

// ValidRefPart reports whether s may stand between two slashes in a ref's name,
// by the rules of git-check-ref-format(1).
func ValidRefPart(s string) bool {
	return s != "" && s != "@" && s[0] != '.' && !strings.HasSuffix(s, ".") && !strings.HasSuffix(s, ".lock") &&
		!strings.Contains(s, "..") && !strings.Contains(s, "@{") && !strings.ContainsAny(s, " ~^:?*[\\\x7f/") &&
		!strings.ContainsFunc(s, func(r rune) bool { return r < ' ' })
}

// Valid reports whether git would accept r as the name of a ref under refs/.
func (r Ref) Valid() bool {
	for part := range strings.SplitSeq(string(r), "/") {
		if !ValidRefPart(part) {
			return false
		}
	}
	return r.Under("refs/")
}
