package gitwt

import (
	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// A deriver turns the manifest of a tree into that of its checkout. Each
// directory's result is noted under all that went into it, so git is asked only
// about directories that are new, or whose attributes or settings are.
type deriver struct {
	*job
	rules

	drafts    []*draft
	ruleFiles []file // the .gitattributes of the directories that were visited
	unsure    []file // for git to give the attributes of
}

// A scope is the attributes files above a directory.
type scope struct {
	reach  reach
	recipe manifest.Recipe
}

func (j *job) derive(root *manifest.Dir) (*manifest.Dir, error) {
	v := &deriver{job: j, rules: j.readRules(root)}
	top, err := v.visit(root, "", scope{v.reach, v.recipe})
	if err != nil || top == nil {
		return root, err
	}
	if len(v.unsure) > 0 {
		if err := j.inWorkshop(v.settle); err != nil {
			return nil, err
		}
	}
	return j.finish(top)
}

// visit returns nil for a directory that stays as it is.
func (v *deriver) visit(d *manifest.Dir, prefix string, s scope) (x *draft, err error) {
	if e := regularFile(d, ".gitattributes"); e != nil {
		reach, err := v.reachOfBlob(e)
		if err != nil {
			return nil, err
		}
		s = scope{max(s.reach, reach), digest(string(s.recipe[:]), prefix, e.OID)}
		v.ruleFiles = append(v.ruleFiles, file{prefix + e.Name, e})
	}
	if s.reach > convertsNothing || v.plainLinks || v.module != "" || v.replaced.blobs != "" {
		recipe := digest(string(s.recipe[:]), prefix, string(d.Key))
		if known, err := v.manifests.Recall(recipe); known != nil || err != nil {
			return &draft{stored: known}, err
		}
		x = newDraft(d)
		x.recipe, v.drafts = &recipe, append(v.drafts, x)
		v.visitFiles(x, prefix, s.reach)
	}
	return v.descend(d, x, func(e *manifest.Entry, child *manifest.Dir) (*draft, error) {
		if e.Kind != manifest.Directory {
			return nil, nil
		}
		return v.visit(child, prefix+e.Name+"/", s)
	})
}

func (v *deriver) visitFiles(x *draft, prefix string, r reach) {
	inBlob := source{module: v.module}.encode()
	for i := range x.entries {
		e := &x.entries[i]
		if e.Kind.IsDir() || e.Skipped {
			continue
		}
		if e.Source = inBlob; e.Kind == manifest.Symlink && v.plainLinks {
			e.Kind = manifest.PlainLink
		}
		if v.isReplaced(e) || isRegular(e.Kind) && (r == convertsOnCheckout || r == convertsOnAdd && e.Name == ".gitignore") {
			v.unsure = append(v.unsure, file{prefix + e.Name, e})
		}
	}
}

// settle has git say which files may convert, and convert those that it has not before.
func (v *deriver) settle(w workshop) error {
	w.Git = w.With("-c", "core.sparseCheckout=false")
	if err := w.stage(v.ruleFiles); err != nil {
		return err
	}
	var (
		fresh       []conversion
		ignoreFiles []file
	)
	err := w.checkAttributes(v.unsure, func(f file, a attributes) {
		if f.Name == ".gitignore" && f.Size <= smallBlob && v.convertsOnAdd(a) {
			ignoreFiles = append(ignoreFiles, f)
		}
		if v.mayConvertOnCheckout(a) || v.isReplaced(f.Entry) {
			if c := (conversion{f, v.nameOf(f, a), a.filter}); !v.adopt(c) {
				fresh = append(fresh, c)
			}
		}
	})
	if err != nil {
		return err
	}
	if err := v.checkTrust(fresh); err != nil {
		return err
	}
	if err := v.convert(w, fresh); err != nil {
		return err
	}
	for _, f := range ignoreFiles {
		if err := v.noteIgnoreID(f.Entry); err != nil {
			return err
		}
	}
	return v.converted.syncNames()
}

func (v *deriver) noteIgnoreID(e *manifest.Entry) error {
	data := make([]byte, e.Size)
	if err := v.ReadAt(e, data, 0); err != nil {
		return err
	}
	from := sourceOf(e)
	from.ignoreID = string(v.objects.repo.ignoreID(data))
	e.Source = from.encode()
	return nil
}
