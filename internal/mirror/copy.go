package mirror

import (
	"io/fs"
	"path"
)

// small files are compared by content. Two versions of one can be written
// within a tick of the clock, and have one size and time.
const small = 16 << 10

// CopyFile makes name in to what it is in from: the same, or absent.
func CopyFile(to, from Dir, name string) error {
	f, info, err := from.openRegular(name)
	if Absent(err) {
		return removeIfPresent(to, name)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if have, err := to.Lstat(name); err == nil && have.Size() == info.Size() && have.ModTime().Equal(info.ModTime()) {
		if info.Size() > small {
			return nil
		}
		ours, _ := to.Text(name)
		if theirs, _ := from.Text(name); ours == theirs {
			return nil
		}
	} else if err == nil && have.IsDir() {
		if err := to.RemoveAll(name); err != nil {
			return err
		}
	}
	mode := fs.FileMode(0o444)
	if info.Mode()&0o200 != 0 {
		mode |= 0o222
	}
	if info.Mode()&0o100 != 0 {
		mode |= 0o111
	}
	return to.replace(name, mode, f, info)
}

// CopyNew makes target a read-only copy of source, unless there is a target
// already, or no source any longer.
func CopyNew(to Dir, target string, from Dir, source string) error {
	if _, err := to.Lstat(target); !Absent(err) {
		return err
	}
	f, _, err := from.openRegular(source)
	if Absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return to.replace(target, 0o444, f, nil)
}

func removeIfPresent(d Dir, name string) error {
	if _, err := d.Lstat(name); Absent(err) {
		return nil
	}
	return d.RemoveAll(name)
}

// Copy makes what lies below the directory name in to what it is in from, as
// far as want selects. What it rejects stays as it is on both sides.
func Copy(to, from Dir, name string, want func(name string) bool) error {
	theirs, err := from.List(name)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, e := range theirs {
		child := path.Join(name, e.Name())
		switch present[child] = true; {
		case !want(child):
		case e.IsDir():
			if err = to.MakeDir(child); err == nil {
				err = Copy(to, from, child, want)
			}
		default:
			err = CopyFile(to, from, child)
		}
		if err != nil {
			return err
		}
	}
	return removeOthers(to, name, present, want)
}

func removeOthers(to Dir, name string, present map[string]bool, want func(string) bool) error {
	ours, err := to.List(name)
	for _, e := range ours {
		child := path.Join(name, e.Name())
		switch {
		case err != nil || present[child] || !want(child):
		case e.IsDir():
			err = removeOthers(to, child, nil, want)
			_ = to.Remove(child) // stays if something unselected is in it
		default:
			err = to.Remove(child)
		}
	}
	return err
}
