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

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

const (
	// maxFollowed bounds the functions of one proof.
	maxFollowed = 512

	sysSignalMask, sysFutex, sysExitGroup = 14, 202, 231
)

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

// A use is a function in a proof. One that is on top has the replaced return address as its own.
type use struct {
	address uint64
	onTop   bool
}

// A conduct is what a function's own instructions show.
type conduct struct {
	safe, waits    bool
	callees, jumps []elffile.Symbol
}

// follow reports whether a function and its callees are safe.
func (p *proof) follow(function elffile.Symbol, onTop bool) bool {
	c, known := p.conducts[use{function.Address, onTop}]
	if !known {
		c = p.conductOf(function, onTop)
		p.conducts[use{function.Address, onTop}] = c
	}
	p.seen[function.Address], p.waits = true, p.waits || c.waits
	return c.safe && len(p.seen) <= maxFollowed &&
		!slices.ContainsFunc(c.jumps, func(callee elffile.Symbol) bool { return !p.enter(callee, onTop) }) &&
		!slices.ContainsFunc(c.callees, func(callee elffile.Symbol) bool { return !p.enter(callee, false) })
}

func (p *proof) conductOf(function elffile.Symbol, onTop bool) (c conduct) {
	body, err := p.Body(function)
	switch {
	case err != nil:
		return conduct{}
	case !onTop && p.endsProcess(body, 0):
		return conduct{safe: true}
	case p.makesSyscall(body, sysSignalMask): // A handler may then run at a place where it is free to do anything.
		return conduct{}
	}
	var flags []uint64
	texts := map[x86asm.Arg]bool{}
	for at, inst := range p.instructions(body) {
		if switchesStack(inst) || p.looksForCallers(at, inst, onTop) {
			return conduct{}
		}
		switch address, named := dataAddress(inst, at+uint64(inst.Len)); {
		case inst.Op == x86asm.CMP && named:
			flags = append(flags, address)
		case inst.Op == x86asm.XCHG && (isMemory(inst.Args[0]) || isMemory(inst.Args[1])):
			c.waits = c.waits || p.makesSyscall(body, sysFutex)
		case inst.Op == x86asm.LEA && named:
			texts[inst.Args[0]] = true
		case inst.Op == x86asm.CALL:
			if callee := p.calleeOf(at, inst); !slices.Contains(c.callees, callee) && (!texts[x86asm.RDI] || !texts[x86asm.RSI] || !p.reportsAndEnds(callee)) {
				c.callees = append(c.callees, callee)
			}
			clear(texts)
		}
	}
	for _, exit := range body.Exits {
		if exit.TailCall {
			c.jumps = append(c.jumps, exit.Callee)
		}
	}
	c.safe, c.callees = true, slices.DeleteFunc(c.callees, func(callee elffile.Symbol) bool { return p.setsUp(callee, flags) })
	return c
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
	for at, inst := range p.instructions(&Body{parts: []part{{function.Address, function.Address + function.Size}}}) {
		if switchesStack(inst) || inst.Op == x86asm.CALL && !p.enter(p.calleeOf(at, inst), false) {
			return false
		}
	}
	return ok
}

// calleeOf returns what an Exit would have as its Callee.
func (p *proof) calleeOf(at uint64, call *x86asm.Inst) elffile.Symbol {
	if target, direct := x86.Target(call, at); direct {
		if stub, ok := p.stubs.Find(target); ok {
			return stub.Target
		}
		return elffile.Symbol{Address: target}
	}
	slot, _ := dataAddress(call, at+uint64(call.Len))
	target, _ := p.stubs.slots().target(slot)
	return target
}

// isPrivateToGlibc recognises an import from another of glibc's own files, which no program may provide.
func (p *proof) isPrivateToGlibc(name string) bool {
	file, err := elf.NewFile(p.file)
	if err != nil {
		return false
	}
	imports, _ := file.ImportedSymbols()
	return slices.ContainsFunc(imports, func(s elf.ImportedSymbol) bool { return s.Name == name && s.Version == "GLIBC_PRIVATE" })
}

// setsUp recognises a function that, before anything else, sets a flag that its caller has tested.
func (p *proof) setsUp(callee elffile.Symbol, flags []uint64) bool {
	const maxPrologue = 128
	if callee.Name != "" || len(flags) == 0 {
		return false
	}
	text, _ := p.file.ReadAddress(callee.Address, maxPrologue)
	for at, inst := range x86.All(text, callee.Address) {
		if _, branches := x86.Target(inst, at); branches || inst.Op == x86asm.CALL || inst.Op == x86asm.JMP || inst.Op == x86asm.RET {
			break
		}
		if flag, ok := dataAddress(inst, at+uint64(inst.Len)); ok && inst.Op == x86asm.MOV && inst.Args[1] == x86asm.Imm(1) && slices.Contains(flags, flag) {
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
	for at, inst := range p.instructions(body) {
		if target, direct := x86.Target(inst, at); direct && inst.Op == x86asm.CALL {
			callee, err := p.Body(elffile.Symbol{Address: target})
			if err == nil && (len(callee.Exits) == 0 && p.makesSyscall(callee, sysExitGroup) || p.endsProcess(callee, steps-1)) {
				return true
			}
		}
	}
	return false
}

func (p *proof) makesSyscall(body *Body, number x86asm.Imm) bool {
	if !body.entersKernel {
		return false
	}
	loaded := false
	for _, inst := range p.instructions(body) {
		if loaded = loaded || inst.Op == x86asm.MOV && inst.Args[1] == number; loaded && inst.Op == x86asm.SYSCALL {
			return true
		}
	}
	return false
}

// switchesStack holds for a write to the stack pointer that does not start from it or from the frame pointer.
func switchesStack(inst *x86asm.Inst) bool {
	if inst.Args[0] != x86asm.RSP {
		return inst.Op == x86asm.XCHG && inst.Args[1] == x86asm.RSP
	}
	switch from, _ := inst.Args[1].(x86asm.Mem); inst.Op {
	case x86asm.ADD, x86asm.SUB, x86asm.AND, x86asm.CMP, x86asm.PUSH:
		return false
	case x86asm.LEA:
		return from.Base != x86asm.RSP && from.Base != x86asm.RBP
	}
	return inst.Op != x86asm.MOV || inst.Args[1] != x86asm.RBP
}

// looksForCallers holds for a use of the replaced return address, or of the chain of frame pointers that leads to it.
func (p *proof) looksForCallers(at uint64, inst *x86asm.Inst, onTop bool) bool {
	if inst.Op == x86asm.POP && onTop {
		return !p.hasFrame(at)
	}
	if inst.Op == x86asm.MOV && inst.Args[1] == x86asm.RBP && inst.Args[0] != x86asm.RSP {
		return p.rule(at).CFA.Register == cfi.RBP
	}
	return slices.ContainsFunc(inst.Args[:], func(operand x86asm.Arg) bool {
		memory, _ := operand.(x86asm.Mem)
		base, onStack := map[x86asm.Reg]cfi.Register{x86asm.RSP: cfi.RSP, x86asm.RBP: cfi.RBP}[memory.Base]
		if !onStack || memory.Index != 0 || int32(memory.Disp) < 0 || inst.Op == x86asm.NOP {
			return false
		}
		cfa := p.rule(at).CFA
		return cfa.Computed || cfa.Register == base && (onTop && int32(memory.Disp) == cfa.Offset-cfi.WordSize || base == cfi.RBP && memory.Disp == 0)
	})
}

func isMemory(operand x86asm.Arg) bool {
	_, is := operand.(x86asm.Mem)
	return is
}
