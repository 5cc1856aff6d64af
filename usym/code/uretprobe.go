package code

// The kernel's uretprobe replaces the return address, and keeps the real one in a list for each
// thread. A program dies if it unwinds past that address or leaves the stack for another, and is
// misled if it reads it. A function is shown to be safe from all that in two steps.
//
// First, a signal handler could do those things in the middle of any function. But POSIX lets no
// handler do them to code that may hold a lock. So the function must take one: it has a locked
// compare-and-exchange, and can go on to mark the lock by an exchange and wait on a futex.
//
// Second, all that it can run is followed from call to call. That must stay within the file, with
// no call through a pointer and none that another file could take over, which leaves out callbacks,
// exceptions and the cancelling of threads. It must not switch stacks, look for its callers, or
// come back to the function. Two kinds of callee are not followed: one that ends the process, as
// abort and a failed assertion do, and the set-up that a library runs once, behind a flag.
//
// In practice this admits glibc's allocator, whose returns are the ones that come most often.

import (
	"debug/elf"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// maxFollowed bounds the functions of one proof.
const maxFollowed = 512

// BearsUretprobe reports whether the kernel's uretprobe on a function is shown to be harmless in any process.
func (d *Decoder) BearsUretprobe(function elffile.Symbol) bool {
	p := proof{Decoder: d, entry: function.Address, seen: map[uint64]bool{}}
	return p.locks(function, true) && p.follow(function, true) && p.waits
}

type proof struct {
	*Decoder
	entry uint64
	seen  map[uint64]bool
	waits bool
}

// locks looks at a function, and at those that it goes on in by tail calls.
func (p *proof) locks(function elffile.Symbol, orCallees bool) bool {
	body, err := p.Body(function)
	if err != nil {
		return false
	}
	return body.locks || orCallees && slices.ContainsFunc(body.Exits, func(exit Exit) bool {
		return exit.Callee.Address != 0 && exit.Callee.Name == "" && p.locks(elffile.Symbol{Address: exit.Callee.Address}, false)
	})
}

// A summaryKey is a function in a proof. One that is on top has the replaced return address as its own.
type summaryKey struct {
	address uint64
	onTop   bool
}

// A summary is what a function's own instructions show.
type summary struct {
	safe, waits    bool
	callees, jumps []elffile.Symbol
}

// follow reports whether a function and its callees are safe.
func (p *proof) follow(function elffile.Symbol, onTop bool) bool {
	s, known := p.summaries[summaryKey{function.Address, onTop}]
	if !known {
		s = p.summarise(function, onTop)
		p.summaries[summaryKey{function.Address, onTop}] = s
	}
	p.seen[function.Address], p.waits = true, p.waits || s.waits
	return s.safe && len(p.seen) <= maxFollowed &&
		!slices.ContainsFunc(s.jumps, func(callee elffile.Symbol) bool { return !p.enter(callee, onTop) }) &&
		!slices.ContainsFunc(s.callees, func(callee elffile.Symbol) bool { return !p.enter(callee, false) })
}

func (p *proof) summarise(function elffile.Symbol, onTop bool) (s summary) {
	body, err := p.Body(function)
	switch {
	case err != nil:
		return summary{}
	case !onTop && p.endsProcess(body, 0):
		return summary{safe: true}
	case p.makesSyscall(body, p.Syscalls.SignalMask): // A handler may then run at a place where it is free to do anything.
		return summary{}
	}
	var flags []uint64
	// addresses has the registers that have been given one since the last call.
	addresses, arguments := map[arch.Register]bool{}, p.Calls.C.Integers
	for in := range p.instructions(body) {
		switch {
		case in.switchesStack || p.looksForCallers(in, onTop):
			return summary{}
		case (in.op == opCompare || in.op == opBranch) && in.hasData:
			flags = append(flags, in.data)
		case in.exchanges:
			s.waits = s.waits || p.makesSyscall(body, p.Syscalls.Futex)
		case in.op == opAddress && in.hasData:
			addresses[in.result] = true
		case in.op == opCall:
			callee, passesTexts := p.calleeOf(in), addresses[arguments[0]] && addresses[arguments[1]]
			if !slices.Contains(s.callees, callee) && (!passesTexts || !p.reportsAndEnds(callee)) {
				s.callees = append(s.callees, callee)
			}
			clear(addresses)
		}
	}
	for _, exit := range body.Exits {
		if exit.TailCall {
			s.jumps = append(s.jumps, exit.Callee)
		}
	}
	s.safe, s.callees = true, slices.DeleteFunc(s.callees, func(callee elffile.Symbol) bool { return p.setsUp(callee, flags) })
	return s
}

func (p *proof) enter(callee elffile.Symbol, onTop bool) bool {
	switch {
	case callee.Name != "":
		return p.isPrivateToGlibc(callee.Name)
	case callee.Address == 0, callee.Address == p.entry:
		return false
	case p.seen[callee.Address] && !onTop:
		return true
	case callee.Type == elf.STT_GNU_IFUNC:
		p.seen[callee.Address] = true
		resolver, _ := FunctionAt(p.rules, callee.Address)
		picked := Implementations(p.file, resolver)
		return picked != nil && !slices.ContainsFunc(picked, func(address uint64) bool { return !p.staysPlain(address) })
	}
	if onTop && p.seen[callee.Address] { // It was followed as an ordinary callee, or the tail calls go round.
		return false
	}
	return p.follow(elffile.Symbol{Address: callee.Address}, onTop)
}

// staysPlain is for the assembly that an IFUNC picks, whose parts run into each other too freely to have a Body.
func (p *proof) staysPlain(address uint64) bool {
	function, ok := FunctionAt(p.rules, address)
	for in := range p.instructions(&Body{parts: []part{{function.Address, function.Address + function.Size}}}) {
		if in.switchesStack || in.op == opCall && !p.enter(p.calleeOf(in), false) {
			return false
		}
	}
	return ok
}

// calleeOf returns what an Exit would have as its Callee.
func (p *proof) calleeOf(call *instruction) elffile.Symbol {
	if !call.direct {
		return p.stubs.through(call)
	}
	if stub, ok := p.stubs.Find(call.target); ok {
		return stub.Target
	}
	return elffile.Symbol{Address: call.target}
}

// isPrivateToGlibc recognises an import from another of glibc's own files, which no program may provide.
func (d *Decoder) isPrivateToGlibc(name string) bool {
	if d.glibcPrivate == nil {
		d.glibcPrivate = map[string]bool{}
		if file, err := elf.NewFile(d.file); err == nil {
			imports, _ := file.ImportedSymbols()
			for _, s := range imports {
				if s.Version == "GLIBC_PRIVATE" {
					d.glibcPrivate[s.Name] = true
				}
			}
		}
	}
	return d.glibcPrivate[name]
}

// setsUp recognises a function that, before anything else, sets a flag that its caller has tested.
func (p *proof) setsUp(callee elffile.Symbol, flags []uint64) bool {
	const maxPrologue = 128
	if callee.Name != "" || len(flags) == 0 {
		return false
	}
	text, _ := p.file.ReadAddress(callee.Address, maxPrologue)
	for in := range p.decode(text, callee.Address) {
		if in.direct || in.op == opCall || in.op.leaves() {
			break
		}
		if in.hasData && in.moves(1) && slices.Contains(flags, in.data) {
			return true
		}
	}
	return false
}

// reportsAndEnds recognises what a failed assertion calls with its text and its file's name.
func (p *proof) reportsAndEnds(callee elffile.Symbol) bool {
	const toAbort = 2
	body, err := p.Body(callee)
	return err == nil && p.endsProcess(body, toAbort)
}

// endsProcess recognises abort: a function with no way out, whose last resort is a call of _exit.
// That call may be up to so many more such functions away.
func (p *proof) endsProcess(body *Body, steps int) bool {
	if len(body.Exits) > 0 || steps < 0 {
		return false
	}
	for in := range p.instructions(body) {
		if in.direct && in.op == opCall {
			callee, err := p.Body(elffile.Symbol{Address: in.target})
			if err == nil && (len(callee.Exits) == 0 && p.makesSyscall(callee, p.Syscalls.ExitGroup) || p.endsProcess(callee, steps-1)) {
				return true
			}
		}
	}
	return false
}

func (p *proof) makesSyscall(body *Body, number int64) bool {
	if !body.entersKernel {
		return false
	}
	loaded := false
	for in := range p.instructions(body) {
		if loaded = loaded || in.moves(number); loaded && in.op == opSyscall {
			return true
		}
	}
	return false
}

// looksForCallers holds for a use of the replaced return address, or of the chain of frame pointers that leads to it.
func (p *proof) looksForCallers(in *instruction, onTop bool) bool {
	frames, operand := &p.Frames, in.stack
	// Where calls leave a link register, a function sets the frame pointer though its rules may go on counting from the stack pointer.
	links := frames.Link != arch.NoRegister
	switch {
	case in.readsLink && onTop:
		return true
	case in.op == opPop && onTop:
		return !p.hasFrame(in.at)
	case in.op == opMove && in.source == frames.FP && in.result != frames.SP:
		return links || p.rule(in.at).CFA.Register == frames.FP
	case operand.base == arch.NoRegister || operand.indexed || operand.offset < 0 || in.op == opNop:
		return false
	}
	rule := p.rule(in.at)
	saved := rule.Return
	isReturnAddress := saved.How == cfi.AtOffset && operand.offset == rule.CFA.Offset+saved.Operand
	isCallersFrame := operand.base == frames.FP && uint64(operand.offset) == frames.Record.FP
	if links && operand.base == frames.FP && (isCallersFrame || onTop && uint64(operand.offset) == frames.Record.PC) {
		return true
	}
	return rule.CFA.Computed || rule.CFA.Register == operand.base && (onTop && isReturnAddress || isCallersFrame)
}
