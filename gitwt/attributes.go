package gitwt

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

// Git matches the patterns and does the converting. This file only rules out
// asking it where nothing could come of that, and errs towards asking.

// A reach is the most that some attributes and settings could do.
type reach int

const (
	convertsNothing reach = iota
	convertsOnAdd         // as '* text=auto' does; that changes how git hashes a .gitignore
	convertsOnCheckout
)

// reachOf looks for the words without which no line or macro can convert.
func reachOf(attributes []byte) reach {
	has := func(word string) bool { return bytes.Contains(attributes, []byte(word)) }
	switch {
	case slices.ContainsFunc([]string{"eol=crlf", "ident", "filter=", "working-tree-encoding"}, has):
		return convertsOnCheckout
	case slices.ContainsFunc([]string{"text", "crlf", "eol"}, has):
		return convertsOnAdd
	}
	return convertsNothing
}

// maxAttributesSize is that of a file which git ignores.
const maxAttributesSize = 100 << 20

func (j *job) reachOfBlob(e *manifest.Entry) (reach, error) {
	if e.Size >= maxAttributesSize || j.isReplaced(e) {
		return convertsOnCheckout, nil
	}
	return j.attributeFiles.get(e.OID, func() (r reach, err error) {
		err = j.objects.git.each("contents", []string{string(fromRaw(e.OID))}, func(_ int, _ object, contents io.Reader) error {
			text, err := io.ReadAll(contents)
			r = reachOf(text)
			return err
		})
		return r, err
	})
}

func (j *job) isReplaced(e *manifest.Entry) bool {
	return j.replaced.blobs != "" && j.replaced.with[fromRaw(e.OID)] != ""
}

func systemAttributesFile() string {
	name, _ := Git{}.Line("var", "GIT_ATTR_SYSTEM") // since git 2.42
	return cmp.Or(name, "/etc/gitattributes")
}

// rules are what decides a checkout's bytes, apart from the attributes files in it.
type rules struct {
	reach      reach
	crlf       bool // a file with no attributes may get CRLF
	autoCRLF   bool // or lose it, when added
	plainLinks bool
	eol        string            // the settings for line endings
	filters    map[string]string // all that is known to decide each one's output
	helpers    []file            // of the commit, that filters may need
	recipe     manifest.Recipe   // of all this
}

func (j *job) readRules(root *manifest.Dir) rules {
	c := j.Config
	autoCRLF := c.is("core.autocrlf", false)
	r := rules{
		crlf: autoCRLF || strings.EqualFold(c.Get("core.eol"), "crlf"), autoCRLF: autoCRLF || strings.EqualFold(c.Get("core.autocrlf"), "input"),
		plainLinks: !c.is("core.symlinks", true), eol: fmt.Sprint(c.under("core.autocrlf", "core.eol")), filters: map[string]string{},
	}
	for _, s := range c.under("filter.") {
		if name := strings.TrimPrefix(s.Key[:strings.LastIndexByte(s.Key, '.')], "filter."); r.filters[name] == "" {
			r.filters[name] = j.describeFilter(name, root, &r.helpers)
		}
	}
	outside, source := j.outsideAttributes(), cmp.Or(j.getenv("GIT_ATTR_SOURCE"), c.Get("attr.tree"))
	if source != "" { // newer gits can take attributes from another tree
		id, _ := j.git().Line("rev-parse", "--verify", "--quiet", "--end-of-options", source+"^{tree}")
		source += id
	}
	if r.reach = reachOf(outside); r.crlf || source != "" {
		r.reach = convertsOnCheckout
	} else if r.autoCRLF {
		r.reach = max(r.reach, convertsOnAdd)
	}
	r.recipe = digest(string(outside), source, r.eol, fmt.Sprint(r.plainLinks, r.filters), c.Get("core.ignorecase"),
		j.getenv("GIT_ATTR_NOSYSTEM"), j.replaced.blobs, j.module)
	return r
}

// outsideAttributes returns the text of the attributes files that are in no commit.
func (j *job) outsideAttributes() (all []byte) {
	home := j.getenv("HOME")
	global := cmp.Or(j.Config.Get("core.attributesfile"), filepath.Join(cmp.Or(j.getenv("XDG_CONFIG_HOME"), home+"/.config"), "git", "attributes"))
	if rest, ok := strings.CutPrefix(global, "~/"); ok {
		global = filepath.Join(home, rest)
	} else if !filepath.IsAbs(global) {
		global, _ = j.git().Line("config", "--type=path", "core.attributesFile")
	}
	for _, name := range [...]string{j.systemAttributes(), global, j.objects.repo.Path("info", "attributes")} {
		text, _ := os.ReadFile(name) // most are absent
		all = append(append(all, text...), 0)
	}
	return all
}

// describeFilter returns a filter's settings, and the versions of the programs
// that they name by path. It adds those that are in the commit to helpers.
func (j *job) describeFilter(name string, root *manifest.Dir, helpers *[]file) string {
	settings := j.Config.under("filter." + name + ".")
	var words []string
	for _, s := range settings {
		words = append(words, strings.FieldsFunc(s.Value, func(r rune) bool { return strings.ContainsRune(" \t\n'\";|&<>()", r) })...)
	}
	description := fmt.Sprint(settings)
	if name == "lfs" { // these can leave a pointer in place of its file
		words = append(words, ".lfsconfig")
		description += fmt.Sprint(j.Config.under("lfs.fetchinclude", "lfs.fetchexclude", "lfs.extension."), j.getenv("GIT_LFS_SKIP_SMUDGE"))
	} else {
		description += fmt.Sprint(j.Config.under(name + "."))
	}
	for _, word := range words {
		if word = path.Clean(word); path.IsAbs(word) {
			if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				description += fmt.Sprint(info.Size(), info.ModTime().UnixNano())
			}
		} else if e := regularFile(root, word); e != nil {
			description, *helpers = description+e.OID, append(*helpers, file{word, e})
		}
	}
	return description
}

// MayDecrypt reports whether a filter is set up that could be one for secrets.
func (c Config) MayDecrypt() bool { return len(c.under("filter.")) > len(c.under("filter.lfs.")) }

// attributes are those of a path that git's convert.c reads, as 'git check-attr'
// prints them. One that is unspecified is empty.
type attributes struct{ text, crlf, eol, ident, filter, encoding string }

// attributeBatch is how many paths git is asked about at once, to bound the memory of its answer.
const attributeBatch = 100_000

// checkAttributes passes each file to use with what the attributes files in the index give it.
func (w workshop) checkAttributes(files []file, use func(file, attributes)) error {
	for batch := range slices.Chunk(files, attributeBatch) {
		var paths strings.Builder
		for _, f := range batch {
			paths.WriteString(f.path + "\x00")
		}
		out, err := w.Input(paths.String()).Output("check-attr", "--cached", "--all", "-z", "--stdin")
		if err != nil {
			return err
		}
		found := parseAttributes(out)
		for _, f := range batch {
			use(f, found[f.path])
		}
	}
	return nil
}

func parseAttributes(out string) map[string]attributes {
	found := map[string]attributes{}
	for out != "" {
		var path, name, value string
		for _, field := range [...]*string{&path, &name, &value} {
			*field, out, _ = strings.Cut(out, "\x00")
		}
		a := found[path]
		switch name {
		case "text":
			a.text = value
		case "crlf":
			a.crlf = value
		case "eol":
			a.eol = value
		case "ident":
			a.ident = value
		case "filter":
			a.filter = value
		case "working-tree-encoding":
			a.encoding = value
		default:
			continue
		}
		found[path] = a
	}
	return found
}

func (a attributes) binary() bool { return cmp.Or(a.text, a.crlf) == "unset" }

// rewrites reports whether more than line endings may change.
func (r *rules) rewrites(a attributes) bool {
	return a.ident == "set" || a.encoding != "" || r.filters[a.filter] != ""
}

func (r *rules) mayConvertOnCheckout(a attributes) bool {
	return r.rewrites(a) || !a.binary() && (a.eol == "crlf" || r.crlf && a.eol != "lf")
}

// convertsOnAdd is git's would_convert_to_git. If it is wrong, the first status scans.
func (r *rules) convertsOnAdd(a attributes) bool {
	return r.rewrites(a) || !a.binary() && (r.autoCRLF || a.text+a.crlf+a.eol != "")
}
