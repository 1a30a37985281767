package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wtfs-dev/wtfs/gitwt"
	"github.com/wtfs-dev/wtfs/internal/proc"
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

// fingerprint tells repositories apart in directories that several share.
func fingerprint(commonDir string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(commonDir)))[:12]
}

// anchor is what the default root lies beside, and a relative one below.
func (m *Manager) anchor() string { return cmp.Or(m.Repo.Checkout, m.Repo.CommonDir) }

// root returns the real path of the directory for new sandboxes, which need not exist.
func (m *Manager) root(s settings) (string, error) {
	root := s.git.Path("wtfs.root")
	switch {
	case root == "":
		root = m.defaultRoot()
	case !filepath.IsAbs(root):
		root = filepath.Join(m.anchor(), root)
	}
	root = filepath.Clean(root)
	if m.sandboxAt(root) == nil { // looking into a sandbox from here could hang
		root = realPath(root)
	}
	if root == m.Repo.Checkout || proc.Within(root, m.Repo.CommonDir) || m.sandboxAt(root) != nil {
		return "", fmt.Errorf("wtfs.root is %s; set it to a directory of its own, outside git's and outside any sandbox", root)
	}
	return root, nil
}

func (m *Manager) defaultRoot() string {
	beside := m.anchor() + ".wtfs"
	if unix.Access(beside, unix.W_OK) == nil || unix.Access(filepath.Dir(beside), unix.W_OK) == nil {
		return beside
	}
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state"))
	return filepath.Join(state, "wtfs", filepath.Base(m.anchor())+"-"+fingerprint(m.Repo.CommonDir))
}

// realPath resolves the symlinks in as much of path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return cmp.Or(resolved, path)
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}
