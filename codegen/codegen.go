// Package codegen compiles checked programs to BPF instructions, and describes the maps and
// events that go with them.
//
//	checked.Program -> lower -> ir -> opt -> regalloc -> emit -> plan.Unit
package codegen

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"maps"

	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/ktypes"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/lower"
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
	// BootShift is how far sonde's time namespace puts CLOCK_BOOTTIME ahead of the kernel's, in nanoseconds.
	BootShift int64
	// Interactive is set if more units may follow, and use the maps in any way.
	Interactive bool
	// Windows decides on each plan.Map.Windowed.
	Windows plan.Windows
	// WarnAll makes failed reads and absent keys give warnings, for -k.
	WarnAll bool
	// IRListing, if not nil, gets each function's intermediate form.
	IRListing io.Writer
}

// A Compiler compiles the units of one run.
type Compiler struct {
	options Options
	host    lower.Host
	history
	// undone is the history before the last unit.
	undone history
	// serial names the next unit's kernel maps. No name is ever used twice.
	serial int
}

// history is what the units so far have had.
type history struct {
	maps                    map[*checked.Map]*layout.Map
	demands                 demands
	units, events, programs int
}

// New returns a compiler. The elapsed builtin counts from now.
func New(options Options) *Compiler {
	start := clock(unix.CLOCK_BOOTTIME) - options.BootShift
	return &Compiler{options: options, history: history{maps: map[*checked.Map]*layout.Map{}}, host: lower.Host{
		Has:          options.Features.Has,
		Types:        options.Types,
		KernelSymbol: options.KernelSymbol,
		ChildPID:     options.ChildPID,
		PIDNamespace: options.PIDNamespace,
		WarnAll:      options.WarnAll,
		Secret:       maphash.MakeSeed(),
		Start:        start,
		TAIOffset:    offsetFromBoot(unix.CLOCK_TAI) + options.BootShift,
		WallOffset:   offsetFromBoot(unix.CLOCK_REALTIME) + options.BootShift,
	}}
}

func clock(id int32) int64 {
	var now unix.Timespec
	// This fails only for a clock that does not exist.
	_ = unix.ClockGettime(id, &now)
	return now.Nano()
}

func offsetFromBoot(id int32) int64 {
	before, now, after := clock(unix.CLOCK_BOOTTIME), clock(id), clock(unix.CLOCK_BOOTTIME)
	return now - (before+after)/2
}

// Compile compiles the next unit. If it fails, the compiler is as it was.
func (c *Compiler) Compile(program *checked.Program) (*plan.Unit, error) {
	return c.Extend(program, plan.Word{})
}

// Extend is Compile for a further part of an earlier unit. Its exit() goes to that one's gate.
func (c *Compiler) Extend(program *checked.Program, earlier plan.Word) (*plan.Unit, error) {
	name := fmt.Sprint("u", c.serial)
	unit := &lower.Unit{
		Host:       &c.host,
		Plan:       &plan.Unit{Texts: program.Texts, Calls: map[string]bool{}},
		Name:       name,
		State:      layout.NewState(name + "_state"),
		Maps:       maps.Clone(c.maps),
		MaxStrlen:  program.Config.MaxStrlen,
		MaxMapKeys: program.Config.MaxMapKeys,
		FirstEvent: uint32(c.events),
	}
	gate := unit.State.NewWord()
	unit.Plan.Gate = cmp.Or(earlier, gate)
	c.addMaps(unit, program)
	demands := c.demands.with(unit, program, c.options.Interactive || program.Awaited != nil)
	for _, probe := range program.Probes {
		for _, planned := range unit.Programs(probe) {
			planned.ProbeID = uint32(c.programs + len(unit.Plan.Programs) + 1)
			if err := c.compileProgram(unit, planned); err != nil {
				return nil, err
			}
			unit.Plan.Programs = append(unit.Plan.Programs, planned)
		}
	}
	unit.Plan.Specs = append(unit.Plan.Specs, unit.State.Spec())
	if c.units == 0 {
		unit.Plan.Specs = append(unit.Plan.Specs, layout.Words(plan.Backlog, 2))
	}
	unit.Plan.Gate = gate
	c.serial++
	c.undone = c.history
	c.history = history{unit.Maps, demands, c.units + 1, c.events + len(unit.Plan.Events), c.programs + len(unit.Plan.Programs)}
	return unit.Plan, nil
}

// Undo forgets the last unit, which must never have run. Its ids of events and probes will be used again.
func (c *Compiler) Undo() { c.history = c.undone }

func (c *Compiler) addMaps(unit *lower.Unit, program *checked.Program) {
	planner := layout.NewPlanner(program, &unit.State, c.options.Interactive, c.options.Windows, c.host.Has)
	for _, m := range program.Maps {
		if unit.Maps[m] != nil {
			continue
		}
		laid := planner.Map(m, fmt.Sprint(unit.Name, "_m", len(unit.Plan.Maps)))
		unit.Maps[m] = laid
		unit.Plan.Maps = append(unit.Plan.Maps, laid.Map)
		unit.Plan.Specs = append(unit.Plan.Specs, laid.Specs...)
	}
}
