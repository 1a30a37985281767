package gitwt

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/wtfs-dev/wtfs/internal/manifest"
)

func FuzzParseTree(f *testing.F) {
	id := strings.Repeat("i", 20)
	for _, seed := range []string{"", "100644 a\x00" + id + "40000 b\x00" + id, "40000 ..\x00" + id, "120000 .GIT\x00" + id, "100644 a\x00short", "9 a\x00" + id} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		entries, _ := parseTree(data, 20)
		seen := map[string]bool{}
		for _, e := range entries {
			if seen[e.Name] || !filepath.IsLocal(e.Name) || filepath.Base(e.Name) != e.Name || e.Name == "." || strings.EqualFold(e.Name, ".git") || len(e.OID) != 20 {
				t.Errorf("accepted %+v", e)
			}
			seen[e.Name] = true
		}
	})
}

func FuzzParseAttributes(f *testing.F) {
	f.Add("a b\n", "lfs", "x\x00text\x00")
	f.Add("filter", "", "")
	f.Fuzz(func(t *testing.T, path, value, junk string) {
		parseAttributes(junk)
		if strings.Contains(path+value, "\x00") {
			return
		}
		found := parseAttributes(path + "\x00diff\x00set\x00" + path + "\x00filter\x00" + value + "\x00")
		if len(found) != 1 || found[path] != (attributes{filter: value}) {
			t.Errorf("got %q", found)
		}
	})
}

func FuzzParseModuleNames(f *testing.F) {
	for _, seed := range []string{"submodule.a/b.path\nlib", "submodule.../x.path\nlib", "submodule./etc.path\nlib", "submodule.path\nlib", "submodule..path"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, setting string) {
		for _, name := range parseModuleNames([]string{setting}) {
			if dir := filepath.Join("modules", name); !strings.HasPrefix(dir, "modules/") || dir != "modules/"+name {
				t.Errorf("the name %q leads to %q", name, dir)
			}
		}
	})
}

func FuzzSource(f *testing.F) {
	f.Add("modules/a", "name", "\x00id")
	f.Add("", "", "")
	f.Fuzz(func(t *testing.T, module, converted, ignoreID string) {
		sourceOf(&manifest.Entry{Source: module})
		want := source{module, converted, ignoreID}
		if got := sourceOf(&manifest.Entry{Source: want.encode()}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
