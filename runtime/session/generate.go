package session

import (
	"fmt"

	"golang.org/x/sys/unix"

	"sonde/bpf/routines"
	"sonde/codegen"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/system"
	"sonde/usym/procfs"
)

// generate compiles a unit, and declares its maps to the loader.
func (s *Session) generate(u *Unit) (err error) {
	if s.compiler == nil {
		if s.compiler, err = s.newCompiler(); err != nil {
			return err
		}
	}
	if u.plan, err = s.compiler.Compile(u.checked); err != nil {
		return err
	}
	return s.declare(u)
}

func (s *Session) declare(u *Unit) error {
	for _, spec := range u.plan.Specs {
		s.loader.Declare(spec)
	}
	if routines.Used(u.plan.Calls) {
		library, err := routines.Spec()
		if err != nil {
			return err
		}
		s.loader.AddLibrary(library)
	}
	if s.shows(stageListing) {
		for _, program := range u.plan.Programs {
			fmt.Fprintf(&s.stages, "%s:\n%v\n", program.Targets[0], program.Spec.Instructions)
		}
	}
	return nil
}

func (s *Session) newCompiler() (*codegen.Compiler, error) {
	outermost, err := scope.InOutermostNamespace()
	options := codegen.Options{
		Features: s.features, Types: s.kernel, KernelSymbol: system.System{Set: s.probes}.KernelSymbol,
		PIDNamespace: !outermost, BootShift: procfs.Shift(unix.CLOCK_BOOTTIME), WarnAll: s.HelperWarnings, Interactive: s.Interactive,
	}
	if s.child != nil {
		options.ChildPID = s.pid
	}
	if s.shows(stageIR) || s.shows(stageOptimised) {
		options.IRListing = &s.stages
	}
	return codegen.New(options), err
}
