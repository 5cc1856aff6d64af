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
	if l.functions != nil && strings.HasPrefix(l.name(e), "bpf_prog_") {
		return l.functions[e.address].size
	}
	return uint64(os.Getpagesize())
}

type bpfFunction struct {
	size    uint64
	program ebpf.ProgramID
}

// isStillLoaded reports whether a symbol is a BPF function whose program has been there since the list was read.
func (l *list) isStillLoaded(s Symbol) bool {
	function, known := l.functions[s.Address]
	if !known {
		return false
	}
	next, err := ebpf.ProgramGetNextID(function.program - 1)
	return err == nil && next == function.program
}

// bpfFunctions asks the kernel about each loaded program. It returns nil without CAP_SYS_ADMIN.
func bpfFunctions() map[uint64]bpfFunction {
	functions := map[uint64]bpfFunction{}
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
				functions[uint64(addresses[i])] = bpfFunction{uint64(lengths[i]), id}
			}
		}
		program.Close()
	}
	if !errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return functions
}
