package sandbox

import (
	"encoding/binary"
	"errors"
	"os"

	"github.com/google/renameio/v2"
)

const mtimesFile = "mtimes"

// saveMtimes stores overlay.Base.Mtimes. The caller records that it has.
func (s *sandbox) saveMtimes(mtimes []int64) error {
	data, err := binary.Append(nil, binary.LittleEndian, mtimes)
	if err = errors.Join(err, os.MkdirAll(s.dir(), 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(s.dir(mtimesFile), data, 0o600)
}

func (s *sandbox) loadMtimes() ([]int64, error) {
	data, err := os.ReadFile(s.dir(mtimesFile))
	if err != nil {
		return nil, err
	}
	mtimes := make([]int64, len(data)/8)
	_, err = binary.Decode(data, binary.LittleEndian, mtimes)
	return mtimes, err
}
