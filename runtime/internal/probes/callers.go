package probes

// Catching a function's return in its caller, after a tail call that cannot be followed.
// bpf/routines/callers.h has the kernel's side. The direct calls that are easy to find get their
// breakpoints with the rest of the probe. For any other, the kernel asks when it first meets it,
// and a goroutine attaches the programs that are already loaded in one more place.

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"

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
)

// errDormant stands in the way of a target that is not meant to be attached.
var errDormant = errors.New("dormant")

var callerRoles = []probe.Role{probe.AtCaller, probe.Skips, probe.Calls}

// toCallers returns the places for trails that start at these instructions and end in the function's callers.
func (u uprobe) toCallers(f function, jumps []code.Jump) (places []place) {
	number, waits := u.newTrail(), u.Features.Has(features.SleepableUprobes)
	for _, jump := range jumps {
		places = append(places, f.at(jump.Address, probe.Breakpoint{Role: probe.Departs, Trail: number, Condition: jump.Condition, Waits: waits}))
	}
	for _, role := range callerRoles {
		places = append(places, place{location{f.binary, f.Address}, probe.Breakpoint{Role: role, Trail: number}, true})
	}
	add := func(in *Binary, address uint64) {
		for _, returnAddress := range in.Code().CallsOf(address, f.Name) {
			found, _ := aroundCall(in, returnAddress, number) // What only looked like a call has none.
			places = append(places, found...)
		}
	}
	add(f.binary, f.Address)
	for _, program := range u.binaries.ofTarget(func(file *elffile.File) bool { return file.IsProgram() && !file.Same(f.binary.File) }) {
		add(u.binaries.adopt(program), 0)
	}
	return places
}

// aroundCall returns the places for the call that leaves a return address, in the order of callerRoles.
func aroundCall(in *Binary, returnAddress uint64, trail uint32) ([]place, error) {
	call, err := in.Code().CallSite(returnAddress)
	if err != nil {
		return nil, err
	}
	caller := function{binary: in}
	places := []place{caller.at(call.Return, probe.Breakpoint{Role: probe.AtCaller, Trail: trail})}
	for _, jump := range call.Jumps {
		places = append(places, caller.at(jump.Address, probe.Breakpoint{Role: probe.Skips, Trail: trail}))
	}
	return append(places, caller.at(call.Call, probe.Breakpoint{Role: probe.Calls, Trail: trail})), nil
}

// callers answers the kernel's questions, for all the units of a run.
type callers struct {
	*Set
	questions *ringbuf.Reader
	done      chan struct{}
	// files are the goroutine's own, since a Binary is for one.
	files binaries
	// trails has a *callerTrail or a pause for each number.
	trails sync.Map
}

// A callerTrail is what it takes to end one function's trails in more callers. The unit's lock guards it.
type callerTrail struct {
	unit     *Attachment
	patterns map[probe.Role]pattern
	// probed has each breakpoint as many times as it has been set.
	probed []probedPlace
}

// A pattern is a dormant target and its program.
type pattern struct {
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
			known, _ := c.trails.LoadOrStore(b.Trail, &callerTrail{unit: unit, patterns: map[probe.Role]pattern{}})
			if t := known.(*callerTrail); errors.Is(at.refusal, errDormant) {
				t.patterns[b.Role] = pattern{programs[i], index}
			} else {
				t.probed = append(t.probed, probedPlace{at.host, at.offset, b.Role})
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

// listen starts to answer, once a program that asks has been loaded.
func (c *callers) listen() (err error) {
	questions := c.Loader.Existing(routines.Questions)
	if questions == nil || c.questions != nil {
		return nil
	}
	if c.questions, err = ringbuf.NewReader(questions); err != nil {
		return err
	}
	c.done = make(chan struct{})
	answers, overdue := c.Loader.Existing(routines.Answers), c.Loader.Existing(routines.Overdue)
	go func() {
		defer close(c.done)
		for record, err := c.questions.Read(); err == nil; record, err = c.questions.Read() {
			var question routines.Question
			// After any of these errors the thread goes on without an answer, and the miss is counted.
			_, _ = binary.Decode(record.RawSample, binary.NativeEndian, &question)
			_ = answers.Put(question.Caller, c.answer(question))
			if overdue != nil {
				_ = overdue.Put(uint32(0), uint64(0))
			}
		}
	}()
	return nil
}

func (c *callers) answer(question routines.Question) routines.Answer {
	refusal := routines.Answer{Final: 1}
	known, ok := c.trails.Load(question.Trail)
	if !ok {
		return refusal
	}
	if serve, is := known.(pause); is {
		serve(question)
		return refusal
	}
	file, offset, err := elffile.OpenMappedAt(int(question.Process), question.ReturnAddress)
	if err != nil {
		return refusal
	}
	in := c.files.adopt(file)
	returnAddress, _ := in.Address(offset)
	places, err := aroundCall(in, returnAddress, question.Trail)
	if err != nil {
		return refusal
	}
	t := known.(*callerTrail)
	t.unit.Lock()
	defer t.unit.Unlock()
	// The breakpoint on the call comes last, since it promises that the return will be caught.
	wanted := 1
	if question.Calls > 1 {
		wanted = int(min(question.Calls+moreChained, maxChained))
	}
	calls := c.probe(t, places[0], wanted)
	if calls == 0 || slices.ContainsFunc(places[1:], func(p place) bool { return c.probe(t, p, 1) == 0 }) {
		return refusal
	}
	answer := routines.Answer{Calls: uint32(calls), Padding: uint16(places[0].address - returnAddress)}
	if calls < wanted || calls == maxChained {
		answer.Final = 1
	}
	return answer
}

// probe sets a breakpoint until it is there so many times, and returns how many that is now.
func (c *callers) probe(t *callerTrail, p place, wanted int) (have int) {
	pattern := t.patterns[p.Role]
	p.Extra = true
	target := p.of(pattern.Targets[pattern.index])
	at := probedPlace{p.binary, siteOf(target).offset, p.Role}
	for _, other := range t.probed {
		if other.offset == at.offset && other.role == at.role && other.host.Same(at.host.File) {
			have++
		}
	}
	if have >= wanted || t.unit.Closed() || len(t.unit.Programs) >= maxPrograms {
		return have
	}
	program := pattern.Program
	program.Targets, program.standsFor, t.unit.Failures = slices.Repeat([]probe.Target{target}, wanted-have), &pattern.index, nil
	if err := (uprobe{c.Set, true}).attach(&job{Program: program, into: t.unit, features: c.Features}); err != nil || t.unit.Failures != nil {
		return have
	}
	t.probed = append(t.probed, slices.Repeat([]probedPlace{at}, wanted-have)...)
	return wanted
}

// StopAnswering comes before the Loader is closed. Answers resume with the next unit that asks.
func (s *Set) StopAnswering() {
	if c := s.callers; c.questions != nil {
		c.questions.Close()
		<-c.done
		c.questions = nil
	}
}

func (c *callers) close() {
	c.StopAnswering()
	c.files.close()
}
