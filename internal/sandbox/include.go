package sandbox

import (
	"errors"

	"github.com/wtfs-dev/wtfs/internal/api"
)

type includes struct{ m *Manager }

func newIncludes(m *Manager) *includes { return &includes{m} }

func (*includes) close() {}

// seed creates a new sandbox's stack. Its files are not open yet.
func (in *includes) seed(_ *api.Call, s *sandbox, _ settings) error {
	return in.m.Layers.Create(s.stack())
}

// bringUncommitted copies the caller's uncommitted state into a new, mounted sandbox.
func (s *sandbox) bringUncommitted(*api.Call) error {
	return errors.New("--dirty is not built yet")
}
