package cfi

import (
	"iter"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
	"sonde/usym/internal/pclntab"
)

// goFunctions makes rules from the frame sizes in a Go program's pclntab. A
// function with a frame saves rbp just below its return address, and none
// preserves any other register. The runtime's assembly that moves between
// stacks needs more, which is read from its instructions.
type goFunctions struct {
	*pclntab.Table
	file *elffile.File
}

func openGo(file *elffile.File) source {
	table := pclntab.Open(file)
	if table == nil {
		return nil
	}
	return goFunctions{table, file}
}

// isUnreadableGo reports whether a file has Go code but no table of it. Frame pointers then serve
// better than Go's .debug_frame, which leads astray wherever the runtime has changed stacks.
func isUnreadableGo(file *elffile.File) bool {
	return pclntab.BuiltByGo(file) && pclntab.Open(file) == nil
}

func (g goFunctions) count() int         { return g.Len() }
func (g goFunctions) start(i int) uint64 { return g.Entry(i) }

// A goPhase changes the rules of a function from an address on.
type goPhase struct {
	from uint64
	form Form
	ends bool // the frame is the outermost
	// offset is the CFA's from base for Switched, and the depth's from rsp for CalledC.
	// For Called, it is the part of the frame that the table does not know of.
	offset int32
	base   Register
}

func (g goFunctions) describe(i int, p *pass) uint64 {
	function := g.Func(i)
	sizes := function.FrameSizes()
	if !sizes.Next() { // C code that Go's linker has placed
		return function.Entry
	}
	p.stop = min(p.stop, function.End)
	var buffer [4]goPhase
	phases := g.phases(buffer[:0], function)
	for at, opened := function.Entry, false; ; {
		for len(phases) > 1 && phases[1].from <= at {
			phases = phases[1:]
		}
		until := sizes.End
		if len(phases) > 1 {
			until = min(until, phases[1].from)
		}
		p.rule = phases[0].rule(sizes.Value)
		if !opened && sizes.Value > WordSize {
			// A frame that is opened by a subtraction, not a push, stores rbp next.
			until, p.rule.Columns[RBP] = min(until, at+1), Column{}
		}
		opened = opened || sizes.Value > 0
		if p.fuel--; !p.hold(until) {
			return function.End
		}
		if at = until; p.fuel < 0 || at == sizes.End && !sizes.Next() {
			p.hold(function.End) // the padding
			return function.End
		}
	}
}

func (phase goPhase) rule(frameSize int32) Rule {
	if phase.ends {
		return outermost()
	}
	if phase.form == Gap || frameSize < 0 {
		return Rule{Form: Gap}
	}
	r := frameOf(frameSize + WordSize)
	for _, register := range [...]Register{RBX, R12, R13, R14, R15} {
		r.Columns[register].How = Undefined
	}
	if frameSize > 0 {
		r.Columns[RBP] = Column{AtOffset, -2 * WordSize}
	}
	switch {
	case phase.form == Called:
		r.CFA.Offset += phase.offset
	case phase.form == CalledC:
		r.Form, r.CFA.Offset = CalledC, phase.offset
	case phase.form == Switched && phase.offset <= frameSize+WordSize: // until the frame is closed
		r.Form, r.CFA = Switched, CFA{Register: phase.base, Offset: phase.offset}
	case phase.form != Switched:
		r.Form = phase.form
	}
	return r
}

// phases appends a function's phases, of which there is at least one.
func (g goFunctions) phases(phases []goPhase, function pclntab.Func) []goPhase {
	flags, name := function.Flags(), function.Name()
	first := goPhase{from: function.Entry, form: Called, ends: flags&pclntab.TopFrame != 0}
	switch string(name) {
	case "runtime.sigtramp": // the runtime stops here, but the signal's frame leads on
		first.ends = false
	case "_rt0_amd64", "_rt0_amd64_linux", "runtime.rt0_go", "runtime.goexit", "runtime.mstart":
		first.ends = true
	case "runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0", "runtime.debugCallV1", "runtime.debugCallV2":
		first.form = Injected
	}
	phases = append(phases, first)
	if first.ends || first.form == Injected || flags&pclntab.WritesSP == 0 {
		return phases
	}
	away, back, syscall := g.stackWrites(function)
	switch string(name) {
	case "runtime.mcall", "runtime.morestack", "gogo", "runtime.gogo", "runtime.switchToCrashStack0":
		// These never come back, and the goroutine may soon run elsewhere.
		return append(phases, goPhase{from: away, ends: true})
	case "runtime.clone": // after the system call, only the registers tell parent from child
		return append(phases, goPhase{from: min(syscall, away), form: Gap}, goPhase{from: away, ends: true})
	case "runtime.jmpdefer": // it takes the place of its caller
		return phases
	case "runtime.cgocallback", "runtime.cgocallback_gofunc":
		return append(phases, byFramePointer(away), goPhase{from: back, form: Called})
	case "runtime.asmcgocall":
		return g.cgoPhases(phases, function)
	case "runtime.systemstack":
		if !hasFrame(function) { // as before Go 1.21
			return append(phases, goPhase{from: away, form: Parked}, goPhase{from: back, form: Called})
		}
	}
	return g.otherPhases(phases, function)
}

func byFramePointer(from uint64) goPhase {
	return goPhase{from: from, form: Switched, base: RBP, offset: 2 * WordSize}
}

func hasFrame(function pclntab.Func) bool {
	for sizes := function.FrameSizes(); sizes.Next(); {
		if sizes.Value > 0 {
			return true
		}
	}
	return false
}

// otherPhases describes a function that has no name of note. Once it has given rsp an
// arbitrary value, its frame is found from rbp. If it has not set that, there is no way back.
func (g goFunctions) otherPhases(phases []goPhase, function pclntab.Func) []goPhase {
	away, left := byFramePointer(0), false
	if !hasFrame(function) {
		away.form = Gap
	}
	for step := range g.steps(function) {
		current := phases[len(phases)-1]
		amount, byConstant := step.Args[1].(x86asm.Imm)
		saved, _ := step.Args[1].(x86asm.Mem)
		switch {
		case left && current.form == Called: // on to the code after the epilogue
			away.from = step.next
			phases = append(phases, away)
		case left:
			if step.Op == x86asm.MOV && step.Args[0] == x86asm.RBP && saved.Base == x86asm.RSP && int32(saved.Disp) == step.frameSize-WordSize {
				phases = append(phases, goPhase{from: step.next, form: Called})
			}
		case step.Op == x86asm.MOV && step.Args[0] == x86asm.RBP && step.Args[1] == x86asm.RSP:
			away.form, away.offset = Switched, step.frameSize+WordSize
		case !step.movesStack:
		case byConstant && step.Op == x86asm.SUB:
			phases = append(phases, goPhase{from: step.next, form: Called, offset: current.offset + int32(amount)})
		case byConstant && step.Op == x86asm.ADD:
			phases = append(phases, goPhase{from: step.next, form: Called, offset: current.offset - int32(amount)})
		default:
			away.from, left = step.next, true
			phases = append(phases, away)
		}
	}
	return phases
}

// cgoPhases describes the function that calls C. If C calls back, the goroutine's stack may move,
// and then the rbp that C has saved is stale. So the function notes its depth, last thing before the call.
func (g goFunctions) cgoPhases(phases []goPhase, function pclntab.Func) []goPhase {
	var stored int32
	for step := range g.steps(function) {
		form := phases[len(phases)-1].form
		switch to, _ := step.Args[0].(x86asm.Mem); {
		case step.Op == x86asm.MOV && to.Base == x86asm.RSP:
			stored = int32(to.Disp)
		case step.Op == x86asm.CALL && form != Called:
			phases = append(phases, goPhase{from: step.next - uint64(step.Len), form: CalledC, offset: stored})
		case !step.movesStack:
		case form == Called && hasFrame(function):
			phases = append(phases, byFramePointer(step.next))
		case form == Called: // Before Go 1.21, it has only copied rsp.
			phases = append(phases, goPhase{from: step.next, form: Switched, base: RDX, offset: WordSize})
		case form == CalledC:
			phases = append(phases, goPhase{from: step.next, form: Called})
		}
	}
	return phases
}

// A goStep is one instruction of a function.
type goStep struct {
	*x86asm.Inst
	next      uint64
	frameSize int32
	// movesStack says that it changes rsp, and that the table does not show it.
	movesStack bool
}

func (g goFunctions) steps(function pclntab.Func) iter.Seq[goStep] {
	const maxLength = 4 << 10
	return func(yield func(goStep) bool) {
		code, _ := g.file.ReadAddress(function.Entry, min(function.End-function.Entry, maxLength))
		sizes := function.FrameSizes()
		sizes.Next()
		for at, inst := range x86.All(code, function.Entry) {
			step := goStep{Inst: inst, next: at + uint64(inst.Len), frameSize: sizes.Value}
			if step.next >= sizes.End {
				sizes.Next()
			}
			step.movesStack = inst.Args[0] == x86asm.RSP && inst.Op != x86asm.CMP && sizes.Value == step.frameSize
			if !yield(step) {
				return
			}
		}
	}
}

// stackWrites returns the addresses just after the first two instructions that
// give rsp an arbitrary value, and after the first system call. Each is the
// function's end if there is none.
func (g goFunctions) stackWrites(function pclntab.Func) (first, second, syscall uint64) {
	first, second, syscall = function.End, function.End, function.End
	for step := range g.steps(function) {
		switch {
		case step.Op == x86asm.SYSCALL:
			syscall = min(syscall, step.next)
		case !step.movesStack:
		case first == function.End:
			first = step.next
		default:
			second = min(second, step.next)
		}
	}
	return first, second, syscall
}

// InEHFrame reports whether .eh_frame has rules for a file offset. It has none for Go's code.
func (t *Table) InEHFrame(offset uint64) bool {
	alone := *t
	alone.sources = t.sources[:1]
	_, ok := alone.Function(offset)
	return ok
}
