package codegen

import (
	"maps"
	"slices"

	"sonde/codegen/internal/flow"
	"sonde/codegen/internal/lower"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

// DependsOnStacks reports whether a program compares, measures or looks up a user stack that the kernel must walk.
func DependsOnStacks(program *checked.Program) bool {
	decisive, _ := flow.Analyse(program.Probes)
	return decisive.Any(func(stack flow.Stack) bool { return !stack.Probe.Kind.VisitsThreads() })
}

// NamesCommand reports whether a probe uses cpid, and so is taken to be about that process.
func NamesCommand(p *checked.Probe) bool { return walk.Calls(p.Body, checked.ChildPID) }

// HasLoop reports whether a probe may run a statement more than once in an event.
func HasLoop(p *checked.Probe) (found bool) {
	walk.Each(p.Body, func(node walk.Node) bool {
		found = found || walk.IsLoop(node)
		return !found
	})
	return found
}

// demands is what the units so far have asked of user stacks.
type demands struct {
	probes   []*checked.Probe
	byStack  map[flow.Stack]*lower.Demand
	decisive flow.Result
}

// with finds the stacks of one more unit that must be exact. A unit may also come to depend on
// those that earlier ones store, so at a prompt each stored stack gets a switch.
func (d demands) with(unit *lower.Unit, program *checked.Program, moreMayFollow bool) demands {
	probes := slices.Concat(d.probes, program.Probes)
	decisive, stored := flow.Analyse(probes)
	if !moreMayFollow {
		stored = nil
	}
	unit.Demands = map[flow.Stack]*lower.Demand{}
	for _, p := range program.Probes {
		unit.Demand(p, decisive, stored)
	}
	for stack, demand := range d.byStack {
		if demand.Switch.Map != "" && decisive.Has(stack) && !d.decisive.Has(stack) {
			unit.Plan.Exact, unit.Plan.Switches = append(unit.Plan.Exact, stack.Probe), append(unit.Plan.Switches, demand.Switch)
		}
	}
	for _, m := range program.Maps {
		if len(d.byStack) > 0 && decisive.Gains(d.decisive, m) && !slices.Contains(unit.Plan.Maps, unit.Maps[m].Map) {
			unit.Plan.Provisional = append(unit.Plan.Provisional, unit.Maps[m].Map)
		}
	}
	byStack := maps.Clone(unit.Demands)
	maps.Copy(byStack, d.byStack)
	return demands{probes, byStack, decisive}
}
