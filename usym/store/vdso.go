package store

import (
	"errors"
	"os"

	"sonde/usym/elffile"
	"sonde/usym/procfs"
)

// VDSO returns the code that the kernel maps into every 64-bit process. It has no descriptor.
func (s *Store) VDSO() *File {
	if s.vdso == nil {
		s.vdso = &File{Path: procfs.VDSO, store: s}
		if s.vdso.image, s.vdso.problem = readVDSO(); s.vdso.problem == nil {
			s.vdso.buildID = s.vdso.image.BuildID()
		}
	}
	return s.vdso
}

// readVDSO copies sonde's own.
func readVDSO() (*elffile.File, error) {
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	for _, r := range procfs.OwnMaps() {
		if r.Path == procfs.VDSO {
			image := make([]byte, r.End-r.Start)
			if _, err := memory.ReadAt(image, int64(r.Start)); err != nil {
				return nil, err
			}
			return elffile.FromBytes(procfs.VDSO, image)
		}
	}
	return nil, errors.New("sonde has no vDSO of its own")
}
