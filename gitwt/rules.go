package gitwt

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/wtfs-dev/wtfs/internal/mirror"
)

// RulesStamp covers what decides the worktree's status from outside its files
// and its index: the settings, ignore files and attributes files, its submodules'
// too. It is empty if they cannot all be found.
//
// It is there to spare running git, so it does not ask git which of them apply.
// It takes every include, whatever its condition, and every value of a setting.
func (w Worktree) RulesStamp() Stamp {
	r := ruleSum{sum: sha256.New(), seen: map[string]bool{}}
	r.addUsers()
	r.addConfig(filepath.Join(w.Admin, "config.worktree"))
	r.addGitDir(w.Repo.CommonDir)
	for _, dir := range modulesIn(w.Admin) {
		r.addGitDir(filepath.Join(w.Admin, dir))
	}
	if r.unsure {
		return ""
	}
	return Stamp(fmt.Sprintf("%x", r.sum.Sum(nil)))
}

// A ruleSum is a RulesStamp in the making.
type ruleSum struct {
	sum    hash.Hash
	seen   map[string]bool // config files
	unsure bool
}

// systemDirs are /etc, and its counterpart for a git with another prefix than /usr.
var systemDirs = sync.OnceValue(func() []string {
	git, _ := exec.LookPath("git") // without git there is no status either
	git, _ = filepath.EvalSymlinks(git)
	return []string{"/etc", filepath.Join("/", git, "../../etc")}
})

// addUsers adds what all of the user's repositories share.
func (r *ruleSum) addUsers() {
	for _, dir := range systemDirs() {
		r.addConfig(cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), dir+"/gitconfig"))
		r.addFiles(dir + "/gitattributes")
	}
	dir := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), ExpandHome("~/.config")) + "/git"
	r.addConfig(dir + "/config")
	r.addConfig(cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), ExpandHome("~/.gitconfig")))
	r.addFiles(dir+"/ignore", dir+"/attributes")
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "GIT_CONFIG_") {
			fmt.Fprintf(r.sum, "%q", variable)
			r.unsure = r.unsure || slices.ContainsFunc([]string{"excludesfile", "attributesfile", "include"},
				func(key string) bool { return strings.Contains(strings.ToLower(variable), key) })
		}
	}
}

func (r *ruleSum) addGitDir(dir string) {
	r.addConfig(dir + "/config")
	r.addConfig(dir + "/config.worktree")
	r.addFiles(dir+"/info/exclude", dir+"/info/attributes")
}

func (r *ruleSum) addFiles(names ...string) { fmt.Fprint(r.sum, StampThrough(names...)) }

// maxConfigFiles ends a cycle of includes whose paths grow.
const maxConfigFiles = 10_000

// addConfig adds the settings and not the file's stamp, since git rewrites it
// whenever a branch gets an upstream.
func (r *ruleSum) addConfig(name string) {
	if r.seen[name] {
		return
	}
	r.seen[name] = true
	text, err := os.ReadFile(name)
	if mirror.Absent(err) {
		return
	}
	var config gitconfig.Config
	if err != nil || len(r.seen) > maxConfigFiles || gitconfig.NewDecoder(bytes.NewReader(text)).Decode(&config) != nil {
		r.unsure = true
		return
	}
	for _, section := range config.Sections {
		if section.IsName("branch") {
			continue
		}
		r.addSettings(name, section.Name, "", section.Options)
		for _, sub := range section.Subsections {
			r.addSettings(name, section.Name, sub.Name, sub.Options)
		}
	}
}

func (r *ruleSum) addSettings(file, section, subsection string, options gitconfig.Options) {
	for _, o := range options {
		fmt.Fprintf(r.sum, "%q%q%q%q%q", file, section, subsection, o.Key, o.Value)
		switch path := ExpandHome(o.Value); strings.ToLower(section + "." + o.Key) {
		case "include.path", "includeif.path":
			if r.doubtExpansion(path); !filepath.IsAbs(path) {
				dir, _ := filepath.Split(file) // uncleaned, as ".." may follow a symlink
				path = dir + path
			}
			r.addConfig(path)
		case "core.excludesfile", "core.attributesfile":
			if r.doubtExpansion(path); filepath.IsAbs(path) {
				r.addFiles(path)
			} else if path != "" && !filepath.IsLocal(path) { // a local one is among the worktree's files
				r.unsure = true
			}
		}
	}
}

// doubtExpansion gives up on a path that only git can expand.
func (r *ruleSum) doubtExpansion(path string) {
	r.unsure = r.unsure || strings.HasPrefix(path, "~") || strings.HasPrefix(path, "%(") || strings.HasPrefix(path, ":(")
}
