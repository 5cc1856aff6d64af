package golang

// A function's rules follow from its frame's size at each place, and from its phases. Nearly every function has one phase.

import (
	"sync"

	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/pclntab"
)

// A phase changes the rules of a function from an address on.
type phase struct {
	from uint64
	form cfi.Form
	step cfi.Step // for Custom
	ends bool     // the frame is the outermost
	// offset is the CFA's from base for Switched, and the depth's from rsp for calledC.
	// For Called, it is the part of the frame that the table does not know of.
	offset int32
	base   arch.Register
	// saved, unless nil, has the columns of the return address and the frame pointer in a frame that is not laid out as usual.
	saved *[2]cfi.Column
}

// A processor knows Go's frames there.
type processor interface {
	// laterPhases appends those that follow a function's first.
	laterPhases(phases []phase, function pclntab.Func) []phase
	// setRule works in place, since a rule is large and a file has very many.
	setRule(r *cfi.Rule, p phase, frameSize int32)
}

// A workspace spares each function an allocation.
type workspace struct {
	rule   cfi.Rule
	phases [4]phase
}

var scratch = sync.Pool{New: func() any { return new(workspace) }}

// describe is cfi.Source's Describe.
func (f functions) describe(i int, out cfi.Output, p processor, frames *arch.Frames) uint64 {
	function := f.Func(i)
	sizes := function.FrameSizes()
	if !sizes.Next() { // C code that Go's linker has placed
		return function.Entry
	}
	room := scratch.Get().(*workspace)
	defer scratch.Put(room)
	rule, phases := &room.rule, append(room.phases[:0], firstPhase(function))
	if !phases[0].ends && phases[0].form != cfi.Injected {
		phases = p.laterPhases(phases, function)
	}
	for at, opened := function.Entry, false; ; {
		for len(phases) > 1 && phases[1].from <= at {
			phases = phases[1:]
		}
		until := min(sizes.End, function.End)
		if len(phases) > 1 {
			until = min(until, phases[1].from)
		}
		switch {
		case phases[0].ends:
			*rule = cfi.OutermostRule(frames)
		case phases[0].form == cfi.Gap || sizes.Value < 0:
			*rule = cfi.Rule{Form: cfi.Gap}
		default:
			p.setRule(rule, phases[0], sizes.Value)
		}
		if !opened && sizes.Value > frames.WordSize {
			// A frame that is not opened by a push of the frame pointer stores that next.
			until, rule.Columns[frames.FP] = min(until, at+1), cfi.Column{}
		}
		opened = opened || sizes.Value > 0
		if !out.Add(rule, until) {
			return function.End
		}
		if at = until; at == function.End || at == sizes.End && !sizes.Next() {
			out.Add(rule, function.End) // the padding
			return function.End
		}
	}
}

func firstPhase(function pclntab.Func) phase {
	first := phase{from: function.Entry, form: cfi.Called, ends: function.Flags()&pclntab.TopFrame != 0}
	switch string(function.Name()) {
	case "runtime.sigtramp": // the runtime stops here, but the signal's frame leads on
		first.ends = false
	case "_rt0_amd64", "_rt0_amd64_linux", "_rt0_arm64", "_rt0_arm64_linux", "runtime.rt0_go", "runtime.goexit", "runtime.mstart":
		first.ends = true
	case "runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0", "runtime.debugCallV1", "runtime.debugCallV2":
		first.form = cfi.Injected
	}
	return first
}

// neverReturns holds for those that leave a stack for good. The goroutine may soon run elsewhere.
func neverReturns(name string) bool {
	switch name {
	case "runtime.mcall", "runtime.morestack", "gogo", "runtime.gogo", "runtime.switchToCrashStack0":
		return true
	}
	return false
}

func hasFrame(function pclntab.Func) bool {
	for sizes := function.FrameSizes(); sizes.Next(); {
		if sizes.Value > 0 {
			return true
		}
	}
	return false
}

// code returns enough of a function for any of the runtime's assembly.
func (f functions) code(function pclntab.Func) []byte {
	const maxLength = 4 << 10
	code, _ := f.file.ReadAddress(function.Entry, min(function.End-function.Entry, maxLength))
	return code
}
