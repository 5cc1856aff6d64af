// Package codegen compiles checked programs to BPF instructions, and describes the maps and
// events that go with them.
//
//	checked.Program -> lower -> ir -> opt -> regalloc -> emit -> plan.Unit
package codegen

import (
	"errors"
	"io"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/codegen/plan"
	"sonde/lang/checked"
)

// Options holds what is fixed for a whole run.
type Options struct {
	Features interface{ Has(features.Feature) bool }
	Types    *ktypes.Kernel
	// KernelSymbol returns the address of a kernel symbol.
	KernelSymbol func(name string) (uint64, error)
	// ChildPID is the value of cpid.
	ChildPID int
	// PIDNamespace is set if sonde is not in the initial one.
	PIDNamespace bool
	// Interactive is set if more units may follow, and use the maps in any way.
	Interactive bool
	// WarnAll makes failed reads and absent keys give warnings, for -k.
	WarnAll bool
	// IRListing, if not nil, gets each function's intermediate form.
	IRListing io.Writer
}

// A Compiler compiles the units of one run.
type Compiler struct{}

// New returns a compiler.
func New(Options) *Compiler { return &Compiler{} }

// Compile compiles the next unit. If it fails, the compiler is as it was.
func (c *Compiler) Compile(*checked.Program) (*plan.Unit, error) {
	return nil, errors.New("code generation is not implemented")
}
