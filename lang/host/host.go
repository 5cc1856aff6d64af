// Package host is the checker's view of the kernel and of traced programs.
package host

import (
	"sonde/lang/probe"
	"sonde/lang/types"
)

// System answers the checker's questions. Each is asked only if the script
// needs the answer, and may be asked again, so costly answers should be kept.
type System interface {
	// Expand returns the targets of an attach point. With none, or with an error that wraps
	// fs.ErrNotExist, missing_probes decides; any other error stops the script. It is
	// not called for begin, end, test, bench, self, interval, profile or watchpoint.
	Expand(ap probe.AttachPoint) ([]probe.Target, error)
	// Signature returns the typed arguments of a target that Expand has given.
	Signature(target probe.Target) (probe.Signature, error)

	// Type returns the type called "struct x", "union x", "enum x" or a typedef's name, or nil.
	// It looks in the kernel, and in the module or binary of target.
	Type(name string, target probe.Target) *types.Type
	// Enumerator returns the enum that has a value called name, or nil. It looks where Type does.
	Enumerator(name string, target probe.Target) *types.Type
	// HasKernelTypes reports whether there is BTF for the kernel.
	HasKernelTypes() bool
	// HasKernelFunction reports whether the kernel's BTF describes a function.
	HasKernelFunction(name string) bool
	// HasFeature reports whether the kernel has a feature. An unknown name is an error.
	HasFeature(name string) (bool, error)
	// KfuncAllowed reports whether programs of a probe type may call a kernel function.
	KfuncAllowed(name string, kind probe.Kind) bool

	// KernelSymbol returns the address of a kernel symbol.
	KernelSymbol(name string) (uint64, error)
	// PerCPUVariable returns the type of a per-CPU variable of the kernel, or nil.
	PerCPUVariable(name string) *types.Type
	// UserSymbol returns a symbol of the binary of a target that Expand has given.
	UserSymbol(name string, target probe.Target) (Symbol, error)

	// CgroupID returns the id of the version 2 cgroup at path.
	CgroupID(path string) (uint64, error)
	// CPUs returns the number of possible CPUs.
	CPUs() int
}

// Symbol is a symbol of an ELF file.
type Symbol struct {
	Address, Size uint64
	Relocatable   bool // whether the file can be loaded at any address
}
