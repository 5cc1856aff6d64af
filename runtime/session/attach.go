package session

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/probes"
	"sonde/runtime/internal/scope"
	"sonde/runtime/internal/tracee"
)

// An attacher loads the programs of compiled units, and attaches them.
type attacher struct {
	log     *diagnostics.Log
	kernel  *kernel
	tracees *tracee.Set
	probes  *probes.Set
	units   *unitList
	stacks  *stackSupport
	output  *runOutput

	// nesting comes with the first probe that needs it.
	nesting *scope.Nesting
}

func (a *attacher) close() error {
	if a.nesting == nil {
		return nil
	}
	return a.nesting.Close()
}

// prepare sets up what a unit's programs refer to, starting with its gate.
func (a *attacher) prepare(u *Unit) error {
	gate, err := scope.NewGate(u.plan, a.kernel.words)
	if err != nil {
		return err
	}
	u.gate = gate
	if err := a.prepareOutput(u); err != nil {
		return err
	}
	return a.prepareNesting(u)
}

func (a *attacher) prepareOutput(u *Unit) error {
	if err := a.output.add(u); err != nil {
		return err
	}
	return a.stacks.prepare(u, a.output.finaliseStacks)
}

// attach loads a prepared unit's programs, and attaches those that the kernel runs.
func (a *attacher) attach(u *Unit) error {
	var inKernel []probes.Program
	for _, program := range a.merged(u.plan.Programs) {
		kind := program.Probe.Kind
		if a.probes.InKernel(kind) {
			inKernel = append(inKernel, a.attachable(u, program))
			continue
		}
		loaded, err := a.load(u, program, ebpf.ProgramSpec{Type: probes.ProgramType(kind)}, 0)
		if err == nil {
			err = u.triggers.Add(loaded, program.Targets)
		}
		if err != nil {
			return err
		}
	}
	err := a.probes.Attach(inKernel, &u.attachment)
	if err != nil {
		return err
	}
	if !a.tracees.HasCommand() {
		u.attachment.Lock()
		err = a.probes.ExpectExec(&u.attachment)
		if u.attachment.Unlock(); err != nil {
			return err
		}
	}
	u.countAttached()
	return reportFailures(a.log, u)
}

// attachExtension adds to a live unit the programs that were compiled for a file that came later.
// It reports whether anything may have been attached. After an error, that stays idle.
func (a *attacher) attachExtension(u, extension *Unit) (attached bool, err error) {
	if !a.stacks.canServe(extension) {
		return false, errors.New("its probes take stacks, and no other did")
	}
	extension.tracksNesting = u.tracksNesting
	if extension.gate, err = u.gate.Behind(extension.plan, a.kernel.words); err != nil {
		return false, err
	}
	if err := a.prepareOutput(extension); err != nil {
		return false, err
	}
	var programs []probes.Program
	for _, program := range a.merged(extension.plan.Programs) {
		programs = append(programs, a.attachable(extension, program))
	}
	u.attachment.Lock()
	defer u.attachment.Unlock()
	if u.attachment.Closed() {
		return false, nil
	}
	u.attachment.Failures = nil
	if err := a.probes.Attach(programs, &u.attachment); err != nil {
		return true, err
	}
	extension.gate.Open()
	u.countAttached()
	u.plan.Programs = append(u.plan.Programs, extension.plan.Programs...)
	if failures := u.attachment.Failures; failures != nil && extension.checked.Config.MissingProbes != config.Ignore {
		a.log.Warn(diag.Warnf(failures[0].Target.Span, "Skipped %d of the probes in a file that was loaded later, such as %s: %v",
			len(failures), failures[0].Target, firstLine(failures[0].Err)))
	}
	return true, nil
}

// attachable describes a program to its provider, which loads it once it knows the program's type.
func (a *attacher) attachable(u *Unit, program *plan.Program) probes.Program {
	return probes.Program{
		Targets: program.Targets, Cookies: program.ReadsCookie, Typed: program.TypedContext,
		Load: func(shape ebpf.ProgramSpec, pid int) (*ebpf.Program, error) { return a.load(u, program, shape, pid) },
	}
}

// load loads one program behind the unit's gate and the run's filter. All of a script's programs
// pass through here. A provider may call it from its own goroutine.
func (a *attacher) load(u *Unit, program *plan.Program, spec ebpf.ProgramSpec, pid int) (*ebpf.Program, error) {
	code, err := a.guarded(u, program, pid)
	if err != nil {
		return nil, err
	}
	spec.Name, spec.Instructions, spec.License = program.Spec.Name, code, u.checked.Config.License
	spec.Flags |= program.Spec.Flags
	loaded, err := a.kernel.loader.Load(&spec)
	if err != nil {
		return nil, a.explainRefusal(program, err)
	}
	a.log.Notef("Loaded %s", program.Targets[0])
	if a.log.Shows(diagnostics.Verifier) {
		a.log.Dump(fmt.Sprint("Verifier log of ", program.Targets[0]), loaded.VerifierLog)
	}
	return loaded, nil
}
