package gitwt

import (
	"fmt"
	"slices"
	"strings"
)

// fetchBatch is how many objects one fetch asks for.
const fetchBatch = 50_000

// promisors returns the remotes from which a partial clone gets what it lacks.
func (c Config) promisors() (remotes []string) {
	for _, s := range c.under("remote.") {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(s.Key, "remote."), ".promisor"); ok && c.is(s.Key, false) {
			remotes = append(remotes, name)
		}
	}
	if name := c.Get("extensions.partialclone"); name != "" && !slices.Contains(remotes, name) {
		remotes = append(remotes, name)
	}
	return remotes
}

// fetchMissing gets those of some objects that a partial clone lacks. Left to
// itself, git would fetch each one as it was read.
func (j *job) fetchMissing(ids []string) error {
	remotes := j.Config.promisors()
	if len(remotes) == 0 || len(ids) == 0 {
		return nil
	}
	var failure error
	for _, remote := range remotes {
		missing, err := j.missing(ids)
		if err != nil || len(missing) == 0 {
			return err
		}
		if failure = j.fetch(remote, missing); failure == nil {
			return nil
		}
	}
	return failure
}

func (j *job) missing(ids []string) ([]string, error) {
	out, err := j.git().With("--no-replace-objects").Input(strings.Join(ids, "\n")+"\n").
		Output("rev-list", "--objects", "--no-object-names", "--filter=tree:0", "--missing=allow-any", "--ignore-missing", "--stdin")
	listed := map[string]bool{}
	for id := range strings.FieldsSeq(out) {
		listed[id] = true
	}
	var missing []string
	for _, id := range ids {
		if !listed[id] {
			listed[id], missing = true, append(missing, id)
		}
	}
	return missing, err
}

// fetch runs the command that git's promisor-remote.c does.
func (j *job) fetch(remote string, ids []string) error {
	git := j.git().With("-c", "fetch.negotiationAlgorithm=noop", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
	done := 0
	for batch := range slices.Chunk(ids, fetchBatch) {
		j.notef("fetching objects %d to %d of %d from %q", done+1, done+len(batch), len(ids), remote)
		cmd := git.Input(strings.Join(batch, "\n")+"\n").
			Command("fetch", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin", "--", remote)
		if err := j.run(cmd, j.Progress); err != nil {
			return fmt.Errorf("this partial clone lacks %d of its objects, and fetching them from %q failed (%w); try again when that remote can be reached",
				len(ids)-done, remote, err)
		}
		done += len(batch)
	}
	return nil
}

func (j *job) notef(format string, args ...any) {
	_, _ = fmt.Fprintf(j.Progress, "wtfs: "+format+"\n", args...) // the user may have gone
}
