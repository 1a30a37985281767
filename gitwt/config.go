package gitwt

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Config is git's settings at one moment. Keys are as git lists them, with
// the section and the name in lower case.
type Config struct {
	// Settings has every value of each key, in the order that git read them.
	Settings []Setting
	// Files has those that the settings came from, and any others that they include.
	Files []string

	all, local map[string]string // the last value of each key
}

// A Setting is one value of a key, and its scope as git-config(1) names them.
type Setting struct{ Scope, Key, Value string }

// Config reads the settings that git would use.
func (g Git) Config() (Config, error) {
	fields, err := g.Fields("config", "-z", "--list", "--show-scope", "--show-origin")
	if err != nil {
		return Config{}, err
	}
	c := Config{all: map[string]string{}, local: map[string]string{}}
	for ; len(fields) >= 3; fields = fields[3:] {
		key, value, hasValue := strings.Cut(fields[2], "\n")
		if !hasValue {
			value = "true"
		}
		c.add(Setting{fields[0], key, value}, fields[1])
	}
	slices.Sort(c.Files)
	c.Files = slices.Compact(c.Files)
	return c, nil
}

func (c *Config) add(s Setting, origin string) {
	c.Settings, c.all[s.Key] = append(c.Settings, s), s.Value
	if s.Scope == "local" {
		c.local[s.Key] = s.Value
	}
	file, inFile := strings.CutPrefix(origin, "file:")
	if inFile {
		c.Files = append(c.Files, file)
	}
	if s.Key == "include.path" || strings.HasPrefix(s.Key, "includeif.") {
		included := ExpandHome(s.Value)
		if !filepath.IsAbs(included) {
			included = filepath.Dir(file) + "/" + included
		}
		c.Files = append(c.Files, included)
	}
}

// Lookup returns a setting from any scope, and whether it is set.
func (c Config) Lookup(key string) (string, bool) {
	value, ok := c.all[key]
	return value, ok
}

// Get returns a setting from any scope, or "".
func (c Config) Get(key string) string { return c.all[key] }

// Local returns a setting from the repository's own config, or "".
func (c Config) Local(key string) string { return c.local[key] }

// OnlyLocal returns the settings in the repository's own config.
func (c Config) OnlyLocal() Config {
	own := slices.DeleteFunc(slices.Clone(c.Settings), func(s Setting) bool { return s.Scope != "local" })
	return Config{Settings: own, all: c.local, local: c.local}
}

// under returns the settings whose keys start with any of the prefixes, sorted.
func (c Config) under(prefixes ...string) (settings []Setting) {
	for key, value := range c.all {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			settings = append(settings, Setting{Key: key, Value: value})
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return strings.Compare(a.Key, b.Key) })
	return settings
}

// is is Bool for one of git's own settings, about which git does the complaining.
func (c Config) is(key string, unset bool) bool {
	value, _ := c.Bool(key, unset)
	return value
}

// String returns s as lines of a config file.
func (s Setting) String() string {
	dot := strings.LastIndexByte(s.Key, '.')
	section, subsection, hasSubsection := strings.Cut(s.Key[:max(dot, 0)], ".")
	if hasSubsection {
		section += " " + Quote(subsection)
	}
	return "[" + section + "]\n\t" + s.Key[dot+1:] + " = " + Quote(s.Value) + "\n"
}

// Bool returns a setting as git reads a boolean.
func (c Config) Bool(key string, unset bool) (bool, error) {
	value, ok := c.all[key]
	if !ok {
		return unset, nil
	}
	switch strings.ToLower(value) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off", "":
		return false, nil
	}
	n, err := strconv.Atoi(value)
	if err != nil {
		return unset, fmt.Errorf("%s is %q; set it to true or false with 'git config'", key, value)
	}
	return n != 0, nil
}

// Path returns a setting with a leading "~/" expanded.
func (c Config) Path(key string) string { return ExpandHome(c.all[key]) }

// ExpandHome expands a leading "~/", as git does in a setting that is a path.
func ExpandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

// Quote returns s as a value in a config file.
func Quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(s) + `"`
}
