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

	// Locals returns the variables that are in scope at a uprobe, other than the parameters.
	Locals(target probe.Target) (probe.Signature, error)
	// Results returns those of the Go function of a uretprobe. One without a name has an empty one.
	Results(target probe.Target) (probe.Signature, error)
	// Whereabouts says in words where else in a uprobe's function a parameter or a local can be read, or returns "".
	Whereabouts(name string, target probe.Target) string
	// Global returns a variable of the target's file, or else of the traced process. If there is none, the error wraps fs.ErrNotExist.
	Global(name string, target probe.Target) (Global, error)
	// Entries returns the targets of a uprobe on the function in which a user probe lies. None counts as a probe of the script.
	Entries(target probe.Target) ([]probe.Target, error)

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
	// UserSymbol returns a symbol of the target's file, or else of the traced process.
	UserSymbol(name string, target probe.Target) (Symbol, error)

	// CgroupID returns the id of the version 2 cgroup at path.
	CgroupID(path string) (uint64, error)
	// CPUs returns the number of possible CPUs.
	CPUs() int
}

// Symbol is a symbol of an ELF file.
type Symbol struct {
	Address probe.Term
	Size    uint64
	// Within, unless nil, is the only program in which the Address holds.
	Within *Program
}

// Global is a variable that lasts as long as its process or its thread.
type Global struct {
	probe.Arg
	// Within is as for a Symbol.
	Within *Program
}

// A Program has the numbers by which the kernel can tell that a process runs it.
type Program struct {
	FileBytes, CodeBytes uint64
	// CodeStart, unless zero, narrows that to the processes that have it loaded there.
	CodeStart uint64
}
