// Package system answers the checker's questions about the kernel and about traced programs.
package system

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/lang/host"
	"sonde/lang/probe"
	"sonde/lang/types"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
)

// System is the host.System of the running machine.
type System struct{ *probes.Set }

var _ host.System = System{}

// Type looks in the target's binary before the kernel.
func (s System) Type(name string, target probe.Target) *types.Type {
	if binary := probes.BinaryOf(target); binary != nil {
		if found := binary.Types().Type(name); found != nil {
			return found
		}
	}
	return s.Types.Lookup(name, target.Group)
}

// Enumerator looks where Type does.
func (s System) Enumerator(name string, target probe.Target) *types.Type {
	if binary := probes.BinaryOf(target); binary != nil {
		if found := binary.Types().Enumerator(name); found != nil {
			return found
		}
	}
	return s.Types.Enumerator(name, target.Group)
}

// HasKernelTypes reports whether there is BTF for the whole kernel.
func (s System) HasKernelTypes() bool { return s.Types.Complete() }

// HasKernelFunction reports whether the kernel's BTF describes a function.
func (s System) HasKernelFunction(name string) bool {
	return s.Types.Function(ktypes.Core, name) != nil
}

// HasFeature tries the feature, unless --no-feature has turned it off.
func (s System) HasFeature(name string) (bool, error) {
	feature, err := s.Features.Find(name)
	return err == nil && s.Features.Has(feature), err
}

// KfuncAllowed asks the verifier.
func (s System) KfuncAllowed(name string, kind probe.Kind) bool {
	spec, err := s.Types.Spec()
	if err != nil {
		return false
	}
	function, err := ktypes.First[*btf.Func](spec, name)
	if err != nil {
		return false
	}
	id, err := spec.TypeID(function)
	return err == nil && features.MayCall(probes.ProgramType(kind), id)
}

// KernelSymbol returns the address of a kernel symbol.
func (s System) KernelSymbol(name string) (uint64, error) {
	symbol, err := s.Symbols.Lookup(name)
	return symbol.Address, err
}

// PerCPUVariable returns the type of a per-CPU variable of the kernel, or nil.
func (s System) PerCPUVariable(name string) *types.Type { return s.Types.Variable(name) }

// CgroupID returns a cgroup's id, which on a 64-bit kernel is the inode number of its folder.
func (System) CgroupID(path string) (uint64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return 0, fmt.Errorf("cgroup %s: %w", path, err)
	}
	if !scope.IsCgroup(path) {
		return 0, fmt.Errorf("%s is not a version 2 cgroup", path)
	}
	return stat.Ino, nil
}

// CPUs returns the number of possible CPUs.
func (System) CPUs() int { return ebpf.MustPossibleCPU() }
