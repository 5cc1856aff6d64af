package session

import (
	"errors"

	"github.com/cilium/ebpf"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/bpf/loader"
	"sonde/runtime/internal/cgroups"
	"sonde/runtime/internal/ksyms"
	"sonde/runtime/internal/maps"
)

// A kernel is what a run knows of the kernel, and the objects that it has there.
type kernel struct {
	// These are read on demand.
	features *features.Set
	types    *ktypes.Kernel
	symbols  *ksyms.Table
	// cgroups is nil until followCgroups.
	cgroups *cgroups.Tree

	// These own the maps, and newObjects replaces them.
	loader *loader.Loader
	words  *maps.Kernel
}

func newKernel(options *parsedOptions) *kernel {
	k := &kernel{features: options.features, types: ktypes.New(options.BTFPath), symbols: &ksyms.Table{}}
	k.newObjects()
	return k
}

func (k *kernel) newObjects() {
	k.loader = loader.New()
	k.words = maps.NewKernel(k.loader)
}

func (k *kernel) closeObjects() error {
	if k.cgroups != nil {
		k.cgroups.StopServing()
	}
	return errors.Join(k.words.Close(), k.loader.Close())
}

func (k *kernel) keepVerifierLogs() {
	k.loader.Options.LogLevel = ebpf.LogLevelBranch | ebpf.LogLevelStats
}
