package gitwt

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/wtfs-dev/wtfs/internal/text"
)

// A conversion is a file that git may change on its way to the disk.
type conversion struct {
	file
	name   string // among the converted files; a hash of all that decides its bytes
	filter string
}

// checkTrust keeps a confined agent's own files from a filter, which runs among
// them unconfined and may well run one. Git LFS runs none.
func (v *deriver) checkTrust(fresh []conversion) error {
	i := slices.IndexFunc(fresh, func(c conversion) bool { return c.filter != "lfs" && v.filters[c.filter] != "" })
	if !v.Untrusted || i < 0 {
		return nil
	}
	if users, err := v.git().Test("merge-base", "--is-ancestor", string(v.Commit), "HEAD"); users || err != nil {
		return err
	}
	return fmt.Errorf("%q needs the filter %q, which runs unconfined; from under 'wtfs run', start from a commit that the main checkout has, or use 'wtfs fork'",
		fresh[i].path, fresh[i].filter)
}

func (v *deriver) nameOf(f file, a attributes) string {
	filter := v.filters[a.filter]
	if filter != "" {
		filter += "\x00" + v.module + "\x00" + f.path // it is told the path
	}
	sum := digest(string(v.replaced.of(fromRaw(f.OID))), f.OID, fmt.Sprintf("%q", a), v.eol, filter)
	return hex.EncodeToString(sum[:20])
}

// adopt points a file at the result of its conversion, if there is one.
func (v *deriver) adopt(c conversion) bool {
	size, state := v.converted.lookup(c.name)
	if state == changed {
		c.Size, c.Source = size, source{converted: c.name}.encode()
	}
	return state != unconverted
}

// complaint matches what git prints when a filter that is not required fails,
// and what Git LFS does when it goes on without a file.
var complaint = regexp.MustCompile(`(?im)^error`)

// quietConversions is how many take too little time to mention.
const quietConversions = 1000

// convert uses 'git restore' because, unlike checkout-index, it lets a filter
// delay its answers, which is how Git LFS downloads in batches.
func (v *deriver) convert(w workshop, fresh []conversion) error {
	if len(fresh) == 0 {
		return nil
	}
	files, size := slices.Clone(v.helpers), int64(0)
	for _, c := range fresh {
		files, size = append(files, c.file), size+c.Size
	}
	if err := v.room(size); err != nil {
		return fmt.Errorf("convert %s: %w; free some", text.Count(len(fresh), "file"), err)
	}
	if len(fresh) > quietConversions {
		v.notef("git is converting %s, once for all sandboxes", text.Count(len(fresh), "file"))
	}
	if err := v.writeHelpers(w); err != nil {
		return err
	}
	if err := w.stage(files); err != nil {
		return err
	}
	var said bytes.Buffer
	if err := v.run(w.Command("restore", "--quiet", "--worktree", "--", "."), io.MultiWriter(&said, v.Progress)); err != nil {
		return fmt.Errorf("git could not convert its files (%w): %s; mend the filter or the attributes, and try again", err, lastLine(said.Bytes()))
	}
	if complaint.Match(said.Bytes()) {
		v.distrust(w, fresh)
	}
	return v.keep(w, fresh)
}

// writeHelpers puts the filters' own files in place before any filter runs.
func (v *deriver) writeHelpers(w workshop) error {
	if len(v.helpers) == 0 {
		return nil
	}
	if err := w.stage(v.helpers); err != nil {
		return err
	}
	args := []string{"checkout-index", "--force", "--index", "--"}
	for _, f := range v.helpers {
		args = append(args, f.path)
	}
	return w.Run(args...)
}

func lastLine(said []byte) []byte {
	said = bytes.TrimSpace(said)
	return bytes.TrimPrefix(said[bytes.LastIndexByte(said, '\n')+1:], []byte("fatal: "))
}

// distrust makes results serve this checkout alone, as they would git's, so
// that the next one tries the filter again.
func (v *deriver) distrust(w workshop, fresh []conversion) {
	for i := range fresh {
		fresh[i].name += "-" + filepath.Base(w.dir)
	}
	for _, x := range v.drafts {
		x.recipe = nil
	}
}

func (v *deriver) keep(w workshop, fresh []conversion) error {
	results := make([]convertedFile, len(fresh))
	for i, c := range fresh {
		path := filepath.Join(w.top, c.path)
		same, err := isBlob(path, c.Entry)
		if err != nil {
			return err
		}
		results[i] = convertedFile{c.name, path, same}
	}
	if err := v.converted.add(results); err != nil {
		return err
	}
	for _, c := range fresh {
		if !v.adopt(c) {
			return fmt.Errorf("the converted %q has vanished; try again", c.path)
		}
	}
	return nil
}
