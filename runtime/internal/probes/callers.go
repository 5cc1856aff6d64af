package probes

// Catching a function's return in its caller, after a tail call that cannot be followed.
// bpf/routines/callers.h has the kernel's side. The direct calls that are easy to find get their
// breakpoints with the rest of the probe. For any other, the kernel sends a request when it first meets it,
// and a goroutine attaches the programs that are already loaded in one more place.

import (
	"errors"
	"slices"
	"sync"

	"github.com/cilium/ebpf"

	"sonde/bpf/features"
	"sonde/bpf/routines"
	"sonde/lang/probe"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

const (
	// maxPrograms is where a unit stops adding callers, each of which takes two or more, and their descriptors.
	maxPrograms = 4096
	// maxChained is the most calls of one function that can end in one return, as with the kernel's uretprobe.
	maxChained = 64
	// moreChained are prepared for at a time, since each may take a perf event while the thread waits.
	moreChained = 4
	// maxSearchedCode bounds the search for callers where the first call from each can wait instead, which is quicker.
	maxSearchedCode = 4 << 20
)

// errTemplate keeps a template from being attached.
var errTemplate = errors.New("template")

var callerRoles = []probe.Role{probe.AtCaller, probe.JumpsPastCall, probe.AtCall}

// toCallers returns the places that track calls from these instructions to the function's callers.
func (u uprobe) toCallers(f function, jumps []code.Jump) (places []place) {
	group, waits := u.newGroup(), u.Features.Has(features.SleepableUprobes)
	for _, jump := range jumps {
		places = append(places, f.at(jump.Address, probe.Breakpoint{Role: probe.TracksToCaller, Group: group, Condition: probe.Condition(jump.Condition), Waits: waits}))
	}
	for _, role := range callerRoles {
		places = append(places, place{location{f.binary, f.Address}, probe.Breakpoint{Role: role, Group: group}, true})
	}
	add := func(in *Binary, address uint64) {
		if start, end := codeOf(in.File); waits && end-start > maxSearchedCode {
			return
		}
		for _, returnAddress := range in.Code().CallsOf(address, f.Name) {
			found, _ := aroundCall(in, returnAddress, group) // What only looked like a call has none.
			places = append(places, found...)
		}
	}
	add(f.binary, f.Address)
	for _, program := range u.binaries.ofTracees(func(file *elffile.File) bool { return file.IsProgram() && !file.Same(f.binary.File) }) {
		add(u.binaries.adopt(program), 0)
	}
	return places
}

// aroundCall returns the places for the call that leaves a return address, in the order of callerRoles.
func aroundCall(in *Binary, returnAddress uint64, group uint32) ([]place, error) {
	call, err := in.Code().CallSite(returnAddress)
	if err != nil {
		return nil, err
	}
	caller := function{binary: in}
	places := []place{caller.at(call.Return, probe.Breakpoint{Role: probe.AtCaller, Group: group})}
	for _, jump := range call.Jumps {
		places = append(places, caller.at(jump.Address, probe.Breakpoint{Role: probe.JumpsPastCall, Group: group}))
	}
	return append(places, caller.at(call.Call, probe.Breakpoint{Role: probe.AtCall, Group: group})), nil
}

// callers sets the breakpoints that the kernel requests, for all the units of a run.
type callers struct {
	*Set
	// files are those of the goroutine that serves requests, since a Binary is for one.
	files  binaries
	groups map[uint32]*callerGroup
}

// A callerGroup is what it takes to catch one function's returns in more callers. The unit's lock guards it.
type callerGroup struct {
	unit      *Attachment
	templates map[probe.Role]template
	// faultIn, unless nil, comes before the block. See probe.Breakpoint.FaultsIn.
	faultIn *template
	// probed has each breakpoint as many times as it has been set.
	probed []probedPlace
}

// A template is a target that is never attached, and its program.
type template struct {
	Program
	index int
}

type probedPlace struct {
	host   *Binary
	offset uint64
	role   probe.Role
}

// expect keeps the programs that run in callers. It comes before they are attached.
func (c *callers) expect(programs []Program, unit *Attachment) {
	for i := range programs {
		if !programs[i].Targets[0].Breakpoint.InCaller() {
			continue
		}
		programs[i].Load = loadOnce(programs[i].Load)
		for index, target := range programs[i].Targets {
			b, at := target.Breakpoint, siteOf(target)
			g := c.groups[b.Group]
			if g == nil {
				g = &callerGroup{unit: unit, templates: map[probe.Role]template{}}
				c.groups[b.Group] = g
				c.requests.handle(b.Group, func(request routines.Request) routines.Response { return c.respond(g, request) })
			}
			switch isTemplate := errors.Is(at.refusal, errTemplate); {
			case isTemplate && b.FaultsIn:
				g.faultIn = &template{programs[i], index}
			case isTemplate:
				g.templates[b.Role] = template{programs[i], index}
			case !b.FaultsIn:
				g.probed = append(g.probed, probedPlace{at.host, at.offset, b.Role})
			}
		}
	}
}

type loadFunc = func(shape ebpf.ProgramSpec, pid int) (*ebpf.Program, error)

// loadOnce spares a waiting thread the verifier's time.
func loadOnce(load loadFunc) loadFunc {
	type use struct {
		attachType ebpf.AttachType
		pid        int
	}
	var loaded sync.Map
	return func(shape ebpf.ProgramSpec, pid int) (*ebpf.Program, error) {
		if program, ok := loaded.Load(use{shape.AttachType, pid}); ok {
			return program.(*ebpf.Program).Clone()
		}
		program, err := load(shape, pid)
		if err == nil {
			loaded.Store(use{shape.AttachType, pid}, program)
		}
		return program, err
	}
}

func (c *callers) respond(g *callerGroup, request routines.Request) routines.Response {
	file, offset, err := elffile.OpenMappedAt(int(request.Process), request.ReturnAddress)
	if err != nil {
		return finalResponse
	}
	in := c.files.adopt(file)
	returnAddress, _ := in.Address(offset)
	places, err := aroundCall(in, returnAddress, request.Group)
	if err != nil {
		return finalResponse
	}
	g.unit.Lock()
	defer g.unit.Unlock()
	// The breakpoint on the call comes last, since it promises that the return will be caught.
	wanted := 1
	if request.Calls > 1 {
		wanted = int(min(request.Calls+moreChained, maxChained))
	}
	calls := c.probe(g, places[0], wanted)
	if calls == 0 || slices.ContainsFunc(places[1:], func(p place) bool { return c.probe(g, p, 1) == 0 }) {
		return finalResponse
	}
	response := routines.Response{Calls: uint32(calls), Padding: uint16(places[0].address - returnAddress)}
	if calls < wanted || calls == maxChained {
		response.Final = 1
	}
	return response
}

// probe sets a breakpoint until it is there so many times, and returns how many that is now.
func (c *callers) probe(g *callerGroup, p place, wanted int) (have int) {
	template := g.templates[p.Role]
	p.Extra = true
	target := p.of(template.Targets[template.index])
	at := probedPlace{p.binary, siteOf(target).offset, p.Role}
	for _, other := range g.probed {
		if other.offset == at.offset && other.role == at.role && other.host.Same(at.host.File) {
			have++
		}
	}
	if have >= wanted || g.unit.Closed() || len(g.unit.Programs) >= maxPrograms {
		return have
	}
	if !c.attachCopies(g, template, target, wanted-have) {
		return have
	}
	if g.faultIn != nil && p.Role == probe.AtCaller {
		target.Breakpoint.FaultsIn, target.Breakpoint.Waits = true, true
		c.attachCopies(g, *g.faultIn, target, 1)
	}
	g.probed = append(g.probed, slices.Repeat([]probedPlace{at}, wanted-have)...)
	return wanted
}

// attachCopies reports whether it could.
func (c *callers) attachCopies(g *callerGroup, from template, target probe.Target, count int) bool {
	program := from.Program
	program.Targets, program.standsFor, g.unit.Failures = slices.Repeat([]probe.Target{target}, count), &from.index, nil
	return uprobe{c.Set, true}.attach(&job{Program: program, into: g.unit, features: c.Features}) == nil && g.unit.Failures == nil
}
