package gitwt

import (
	"cmp"
	"path"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Config reads the repository's settings, and notes its filters.
func (r *Repo) Config() (Config, error) {
	config, err := r.Git.Config()
	if err != nil {
		return config, err
	}
	var options []string
	for key, command := range config.all {
		runs := path.Ext(key) == ".clean" || path.Ext(key) == ".smudge" || path.Ext(key) == ".process"
		if runs && command != "" && strings.HasPrefix(key, "filter.") && !strings.HasPrefix(command, "git-lfs ") {
			dir := shellescape.Quote(cmp.Or(r.Checkout, r.CommonDir))
			if path.Ext(key) != ".process" { // git expands %f in the others
				dir = strings.ReplaceAll(dir, "%", "%%")
			}
			options = append(options, "-c", key+"=cd "+dir+" || exit; "+command)
		}
	}
	r.filters.Store(&options)
	return config, nil
}

// trustedFilters returns the options that make each filter start in the main
// checkout. Git starts it in the worktree, where a command such as
// "python tools/strip.py" would run whatever an agent has put there.
func (r *Repo) trustedFilters() []string {
	if options := r.filters.Load(); options != nil {
		return *options
	}
	return nil
}
