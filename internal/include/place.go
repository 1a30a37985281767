package include

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/internal/manifest"
	"github.com/wtfs-dev/wtfs/internal/text"
	"github.com/wtfs-dev/wtfs/overlay"
)

// A junction is a directory that both the snapshot and the commit have.
type junction struct {
	path   string
	staged *entry
	id     overlay.NodeID
	dir    *manifest.Dir
}

// junctions returns j and those below it.
func (j junction) junctions(found []junction) (_ []junction, err error) {
	found = append(found, j)
	for _, e := range j.staged.Children {
		if e.ID == 0 || !e.Stamp.isDir() {
			continue
		}
		i, tracked := j.dir.Find(e.Name)
		if !tracked || j.dir.Entries[i].Kind != manifest.Directory {
			continue
		}
		below := junction{path: path.Join(j.path, e.Name), staged: e, id: j.id + overlay.NodeID(j.dir.Entries[i].Offset())}
		if below.dir, err = j.dir.Child(i); err == nil {
			found, err = below.junctions(found)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// untracked returns what the snapshot has in j and the commit has not.
func (j junction) untracked() (entries []*entry) {
	for _, e := range j.staged.Children {
		if _, tracked := j.dir.Find(e.Name); e.ID != 0 && !tracked {
			entries = append(entries, e)
		}
	}
	return entries
}

// parent keeps out those whom the checkout's directory kept from the included
// files. The top is left as it is for every sandbox.
func (j junction) parent() overlay.Parent {
	p := overlay.Parent{ID: j.id}
	for _, class := range [...]uint32{unix.S_IRWXG, unix.S_IRWXO} {
		if j.id != overlay.Root && j.staged.Stamp.Mode&class&0o111 == 0 {
			p.Deny |= class
		}
	}
	return p
}

// placementFor sums up all that a placed stack depends on besides the snapshot.
// Commits that differ only in the contents of sources have the same.
func (s *Snapshots) placementFor(req *Request, junctions []junction) string {
	sum := sha256.New()
	fmt.Fprintln(sum, req.Base.UID, req.Base.GID, req.Base.Umask, req.Dirty, s.Repo.ExcludesStamp(req.Config))
	for _, j := range junctions {
		fmt.Fprintf(sum, "%q %d %d\n", j.path, j.id, j.dir.Subdirs)
		for i := range j.dir.Entries {
			if e := &j.dir.Entries[i]; e.Name == ignoreFile {
				fmt.Fprintf(sum, "%d %q %q\n", e.Kind, e.OID, e.Source)
			} else if j.staged.child(e.Name) != nil {
				fmt.Fprintf(sum, "%q\n", e.Name)
			}
		}
	}
	return string(sum.Sum(nil))
}

// place makes the placed stack the one that req needs.
func (s *Snapshots) place(req *Request, junctions []junction) error {
	want := s.placementFor(req, junctions)
	if s.record.Placement == want && s.Layers.Has(s.record.Placed) {
		return nil
	}
	return s.advance(func(id overlay.StackID, r *record) (err error) {
		p := placer{leftOut: map[string]bool{}, split: map[string]bool{}}
		if err = s.fork(r.Stack, id); err == nil {
			p.tree, err = s.Layers.Open(id, req.Base)
		}
		var unignored []string
		if err == nil && !req.Dirty { // or the sandbox is about to get the checkout's ignore files
			unignored, err = s.unignored(p.tree, junctions)
		}
		p.leaveOut(unignored)
		for _, j := range junctions {
			if err == nil {
				err = p.move(j.path, j.staged.ID, j.id, j.untracked())
			}
		}
		r.Placed, r.Placement, r.Notices = id, want, s.notices(unignored)
		return err
	})
}

func (s *Snapshots) notices(unignored []string) (notices []string) {
	var denied []string
	s.index.walk(nil, func(names []string, e *entry) {
		if e.Denied {
			denied = append(denied, strings.Join(names, "/"))
		}
	})
	add := func(paths []string, why string) {
		if len(paths) > 0 {
			notices = append(notices, fmt.Sprintf("%s: left out %s, which %s", File, text.Line(text.List(paths, 5)), why))
		}
	}
	add(denied, "you may not read")
	add(unignored, "this commit does not ignore; add a rule to .git/info/exclude to have it in every sandbox")
	return notices
}

// A placer moves the snapshot's files into a commit's tree.
type placer struct {
	tree    *overlay.Tree
	leftOut map[string]bool
	split   map[string]bool // the directories that lead to something left out
}

func (p *placer) leaveOut(paths []string) {
	for _, name := range paths {
		p.leftOut[name] = true
		for dir := path.Dir(name); dir != "." && !p.split[dir]; dir = path.Dir(dir) {
			p.split[dir] = true
		}
	}
}

func (p *placer) move(dir string, from, to overlay.NodeID, entries []*entry) error {
	var names []string
	for _, e := range entries {
		switch name := path.Join(dir, e.Name); {
		case e.ID == 0 || p.leftOut[name]:
		case p.split[name]:
			if err := p.movePart(name, to, e); err != nil {
				return err
			}
		default:
			names = append(names, e.Name)
		}
	}
	return p.tree.Unstage(from, to, names)
}

// movePart moves some of a directory's entries into a new one like it, if there are any.
func (p *placer) movePart(name string, parent overlay.NodeID, e *entry) error {
	was, err := p.tree.Stat(e.ID)
	if err != nil || !p.keepsAny(name, e) {
		return err
	}
	var id overlay.NodeID
	op := overlay.Op{UID: was.UID, GID: was.GID, Born: func(a overlay.Attr) { id = a.ID }}
	if err := p.tree.Create(&op, overlay.Link{Parent: parent, Name: e.Name}, overlay.Spec{Mode: was.Mode}); err != nil {
		return err
	}
	mtime := time.Unix(0, e.Stamp.Mtime)
	return errors.Join(p.move(name, e.ID, id, e.Children), p.tree.SetAttrs(&op, id, overlay.Attrs{Mtime: &mtime}))
}

func (p *placer) keepsAny(name string, e *entry) bool {
	if !p.split[name] {
		return e.ID != 0 && !p.leftOut[name]
	}
	for _, child := range e.Children {
		if p.keepsAny(name+"/"+child.Name, child) {
			return true
		}
	}
	return false
}
