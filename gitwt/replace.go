package gitwt

import "strings"

// replacements are the repository's replace refs.
type replacements struct {
	with         map[OID]OID
	trees, blobs string // these change whenever the replacements of their kind do
}

func (r *Repo) readReplacements() (replaced replacements, err error) {
	const replaceRefs = "refs/replace/"
	if direct, symbolic, err := r.Refs(replaceRefs); err != nil || len(direct)+len(symbolic) == 0 {
		return replaced, err
	}
	out, err := r.Output("for-each-ref", "--format=%(objecttype) %(refname:lstrip=-1) %(objectname)", replaceRefs)
	replaced.with = map[OID]OID{}
	var trees, blobs []string
	for line := range strings.Lines(out) {
		f := strings.Fields(line)
		if len(f) != 3 {
			continue
		}
		switch replaced.with[OID(f[1])] = OID(f[2]); f[0] {
		case "tree":
			trees = append(trees, line)
		case "blob":
			blobs = append(blobs, line)
		}
	}
	replaced.trees, replaced.blobs = strings.Join(trees, ""), strings.Join(blobs, "")
	return replaced, err
}

// maxReplaceDepth is git's.
const maxReplaceDepth = 5

// of returns the object that git reads when it is asked for id.
func (r replacements) of(id OID) OID {
	for i := 0; i < maxReplaceDepth && r.with[id] != ""; i++ {
		id = r.with[id]
	}
	return id
}
