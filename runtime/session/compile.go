package session

import (
	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/codegen"
	"sonde/codegen/plan"
	"sonde/lang/processor"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/system"
	"sonde/usym/procfs"
)

// compile generates a unit's code, for the probes that this run wants, and declares its maps to the loader.
func (c *compiler) compile(u *Unit) (err error) {
	if err := c.selectProbes(u.checked); err != nil {
		return err
	}
	if err := c.checkProbeLimit(u.checked); err != nil {
		return err
	}
	c.warnOfHiddenSwitches(u.checked)
	c.moveBreakpoints(u.checked)
	if c.generator == nil {
		if c.generator, err = c.newGenerator(); err != nil {
			return err
		}
	}
	if u.plan, err = c.generator.Compile(u.checked); err != nil {
		return err
	}
	if err := c.declare(u.plan); err != nil {
		return err
	}
	if err = checkProgramLimit(u); err != nil {
		c.undo()
	}
	return err
}

// compileExtension generates the code of what checkExtension has returned for a unit, against the maps as they are.
func (c *compiler) compileExtension(u, extension *Unit) (err error) {
	if err := c.checkProbeLimit(extension.checked); err != nil {
		return err
	}
	c.moveBreakpoints(extension.checked)
	if extension.plan, err = c.generator.Extend(extension.checked, u.plan.Gate); err != nil {
		return err
	}
	if err = c.declare(extension.plan); err == nil {
		c.scope = extension.scope
	}
	return err
}

// undo forgets the unit that was compiled last.
func (c *compiler) undo() { c.generator.Undo() }

// reset forgets the layout of every map. Declarations stay.
func (c *compiler) reset() { c.generator = nil }

func (c *compiler) declare(unit *plan.Unit) error {
	for _, spec := range unit.Specs {
		c.kernel.loader.Declare(spec)
	}
	if processor.Host.WeakOrder && len(unit.Calls) > 0 && c.kernel.features.Has(features.AtomicFetch) {
		c.kernel.loader.Replace(routines.AtomicFence())
	}
	if used, err := routines.Used(unit.Calls); err != nil {
		return err
	} else if used {
		library, err := routines.Spec()
		if err != nil {
			return err
		}
		c.kernel.loader.AddLibrary(library)
	}
	if c.log.Shows(diagnostics.Listing) {
		for _, program := range unit.Programs {
			c.log.Dump(program.Targets[0].String(), program.Spec.Instructions)
		}
	}
	return nil
}

func (c *compiler) newGenerator() (*codegen.Compiler, error) {
	outermost, err := scope.InOutermostNamespace()
	options := codegen.Options{
		Features: c.kernel.features, Types: c.kernel.types, KernelSymbol: system.System{Set: c.probes}.KernelSymbol,
		PIDNamespace: !outermost, BootShift: procfs.Shift(unix.CLOCK_BOOTTIME), WarnAll: c.options.HelperWarnings, Interactive: c.options.Interactive,
		Windows: c.options.windows(),
	}
	if c.tracees.HasCommand() {
		options.ChildPID = c.tracees.FirstPID()
	}
	if c.log.Shows(diagnostics.IR) || c.log.Shows(diagnostics.Optimised) {
		options.IRListing = c.log.Dumps
	}
	return codegen.New(options), err
}
