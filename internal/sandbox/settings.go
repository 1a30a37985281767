package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/wtfs-dev/wtfs/gitwt"
)

// settings are wtfs's, from git's config.
type settings struct {
	git gitwt.Config

	branchPrefix string
	trunk        gitwt.Ref
	period       time.Duration

	// These run or permit something, and come from the repository's own config
	// only, which a confined agent cannot edit and a clone does not bring.
	setup, gate         string
	allowOther, confine bool
}

// readSettings is Manager.settings, or one that remembers its answer.
type readSettings func() (settings, error)

func (m *Manager) settings() (s settings, err error) {
	if s.git, err = m.Repo.Config(); err != nil {
		return s, err
	}
	local := s.git.OnlyLocal()
	s.setup, s.gate = local.Get("wtfs.setup"), local.Get("wtfs.gate")
	var set bool
	if s.branchPrefix, set = s.git.Lookup("wtfs.branchprefix"); !set {
		s.branchPrefix = "task/"
	}
	if trunk := gitwt.Ref(s.git.Get("wtfs.trunk")); trunk != "" {
		s.trunk = gitwt.BranchRef(trunk.Branch())
	}
	m.configuredTrunk.Store(&s.trunk)
	var errs [3]error
	s.allowOther, errs[0] = local.Bool("wtfs.allowother", false)
	s.confine, errs[1] = local.Bool("wtfs.confine", true)
	s.period, errs[2] = parsePeriod(cmp.Or(s.git.Get("wtfs.cleanupperioddays"), "7"))
	return s, errors.Join(errs[:]...)
}

func parsePeriod(text string) (time.Duration, error) {
	days, err := strconv.ParseFloat(text, 64)
	if err != nil || days < 0 || math.IsNaN(days) {
		return 0, fmt.Errorf("wtfs.cleanupPeriodDays is %q; set it to a number of days, 0 or more, with 'git config'", text)
	}
	return time.Duration(min(days, 36500) * float64(24*time.Hour)), nil
}

// trunkOf returns the branch that a sandbox merges into, or "".
func (s settings) trunkOf(r *record) gitwt.Ref { return cmp.Or(s.trunk, r.Trunk) }
