package ksyms

import (
	"errors"
	"os"
	"strings"

	"github.com/cilium/ebpf"
)

// bpfModule is where the kernel lists BPF programs, trampolines and dispatchers.
const bpfModule = "bpf"

// bpfSize bounds a BPF symbol. They lie packed among the holes that others have
// left, so the next symbol says nothing of where one ends.
func (l *list) bpfSize(e entry) uint64 {
	if l.programSizes != nil && strings.HasPrefix(l.name(e), "bpf_prog_") {
		return l.programSizes[e.address]
	}
	return uint64(os.Getpagesize())
}

// programSizes asks the kernel about each loaded program. It returns nil without CAP_SYS_ADMIN.
func programSizes() map[uint64]uint64 {
	sizes := map[uint64]uint64{}
	id, err := ebpf.ProgramGetNextID(0)
	for ; err == nil; id, err = ebpf.ProgramGetNextID(id) {
		program, err := ebpf.NewProgramFromID(id)
		if err != nil {
			continue // it has just been unloaded
		}
		if info, err := program.Info(); err == nil {
			addresses, _ := info.JitedKsymAddrs()
			lengths, _ := info.JitedFuncLens()
			for i := range min(len(addresses), len(lengths)) {
				sizes[uint64(addresses[i])] = uint64(lengths[i])
			}
		}
		program.Close()
	}
	if !errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return sizes
}
