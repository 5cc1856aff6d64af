package unwind

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
)

// A path is one way in which code may go on. It tracks the instructions that
// save, restore and move the stack. Any other loses what it writes.
type path struct {
	Registers
	process Process

	// stores are the path's first writes to the stack. A function saves
	// registers before it does anything else, and only those writes matter.
	stores stores

	called        bool  // the path has come back from a call
	assumed       bool  // it has passed a jump through a pointer
	symbolic      bool  // it started with placeholders in the registers
	compared      value // what the last instruction compared with zero
	pushedFromGOT bool  // the last instruction pushed a word of the program's data
}

type value struct {
	bits  uint64
	known bool
}

func (v value) plus(offset uint64) value { return value{v.bits + offset, v.known} }

// stores has an array for each field. That spares padding, and paths are copied often.
type stores struct {
	addresses, bits [maxStores]uint64
	known           [maxStores]bool
	count           int
}

const maxStores = 24

func (s *stores) find(address uint64) int { return slices.Index(s.addresses[:s.count], address) }
func (s *stores) value(i int) value       { return value{s.bits[i], s.known[i]} }

func (s *stores) put(address uint64, v value) {
	i := s.find(address)
	if i < 0 {
		if i = s.count; i == maxStores {
			return
		}
		s.count++
	}
	s.addresses[i], s.bits[i], s.known[i] = address, v.bits, v.known
}

// Registers that instructions write without naming them.
const (
	lostToSyscall  = 1<<x86.RAX | 1<<x86.RCX | 1<<x86.R11
	lostImplicitly = 1<<x86.RAX | 1<<x86.RCX | 1<<x86.RDX | 1<<x86.RSI | 1<<x86.RDI
	lostToCall     = lostImplicitly | 1<<x86.R8 | 1<<x86.R9 | 1<<x86.R10 | 1<<x86.R11
)

// registerOf returns the general register that an operand is all or part of.
func registerOf(operand x86asm.Arg) (register arch.Register, whole, ok bool) {
	number, _, size := x86.Describe(operand)
	if size == 0 || size > x86.WordSize {
		return 0, false, false
	}
	return arch.Register(number), size == x86.WordSize, true
}

// execute runs an instruction that is not a jump or a return.
func (p *path) execute(inst *x86asm.Inst) {
	to, from := inst.Args[0], inst.Args[1]
	p.compared, p.pushedFromGOT = value{}, false
	switch inst.Op {
	case x86asm.NOP:
	case x86asm.CALL:
		p.Known, p.called = p.Known&^lostToCall, true
	case x86asm.SYSCALL:
		p.Known &^= lostToSyscall
	case x86asm.PUSH, x86asm.PUSHFQ:
		memory, _ := to.(x86asm.Mem)
		p.pushedFromGOT = memory.Base == x86asm.RIP
		p.push(p.read(to))
	case x86asm.POP, x86asm.POPFQ:
		p.write(to, p.pop())
	case x86asm.LEAVE:
		p.assign(x86.RSP, p.register(x86.RBP))
		p.assign(x86.RBP, p.pop())
	case x86asm.MOV:
		p.write(to, p.read(from))
	case x86asm.LEA:
		p.write(to, p.address(from))
	case x86asm.XCHG:
		a, b := p.read(to), p.read(from)
		p.write(to, b)
		p.write(from, a)
	case x86asm.ADD, x86asm.SUB, x86asm.AND:
		result := calculate(inst.Op, p.read(to), p.read(from))
		// How far a placeholder is rounded down says nothing of a real address.
		p.write(to, value{result.bits, result.known && (!p.symbolic || inst.Op != x86asm.AND)})
	case x86asm.TEST, x86asm.CMP:
		if inst.Op == x86asm.TEST && to == from || inst.Op == x86asm.CMP && from == x86asm.Imm(0) {
			if p.compared = p.read(to); to == x86asm.EAX {
				p.compared = value{uint64(uint32(p.Values[x86.RAX])), p.has(x86.RAX)}
			}
		}
	default:
		p.lose(inst)
	}
}

// lose forgets what an instruction that is not tracked may write.
func (p *path) lose(inst *x86asm.Inst) {
	switch inst.Op {
	case x86asm.XOR, x86asm.OR, x86asm.NOT, x86asm.NEG, x86asm.INC, x86asm.DEC, x86asm.ADC, x86asm.SBB,
		x86asm.SHL, x86asm.SHR, x86asm.SAR, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD:
	case x86asm.MULX, x86asm.XADD:
		p.write(inst.Args[1], value{})
	case x86asm.MUL, x86asm.DIV, x86asm.IDIV, x86asm.BT: // these only read their operands
		p.Known &^= lostImplicitly
		return
	case x86asm.CPUID:
		p.Known &^= lostImplicitly | 1<<x86.RBX
	default:
		p.Known &^= lostImplicitly
	}
	if _, _, isRegister := registerOf(inst.Args[0]); isRegister {
		p.write(inst.Args[0], value{})
	}
}

func calculate(op x86asm.Op, a, b value) value {
	result := value{a.bits & b.bits, a.known && b.known}
	switch op {
	case x86asm.ADD:
		result.bits = a.bits + b.bits
	case x86asm.SUB:
		result.bits = a.bits - b.bits
	}
	return result
}

// takes reports whether a conditional jump is known to be taken. That is how
// the child of a clone is told from its parent.
func (p *path) takes(op x86asm.Op) bool {
	zero := p.compared.bits == 0
	return p.compared.known && (op == x86asm.JE && zero || op == x86asm.JNE && !zero)
}

func (r *Registers) register(register arch.Register) value {
	return value{r.Values[register], r.has(register)}
}

func (r *Registers) assign(register arch.Register, v value) {
	if r.Set(register, v.bits); !v.known {
		r.forget(register)
	}
}

func (p *path) read(operand x86asm.Arg) value {
	if constant, ok := operand.(x86asm.Imm); ok {
		return value{uint64(constant), true}
	}
	if register, whole, _ := registerOf(operand); whole {
		return p.register(register)
	}
	return p.load(p.address(operand))
}

func (p *path) write(operand x86asm.Arg, v value) {
	if register, whole, ok := registerOf(operand); ok {
		p.assign(register, value{v.bits, v.known && whole})
	} else if memory, _ := operand.(x86asm.Mem); memory.Base == x86asm.RSP {
		p.store(p.address(operand), v)
	}
}

// address returns where a memory operand of the form "register plus offset" lies.
func (p *path) address(operand x86asm.Arg) value {
	memory, _ := operand.(x86asm.Mem)
	base, whole, _ := registerOf(memory.Base)
	if !whole || memory.Index != 0 || memory.Segment != 0 {
		return value{}
	}
	// x86asm does not extend the sign of a 32-bit displacement.
	return p.register(base).plus(uint64(int32(memory.Disp)))
}

func (p *path) load(address value) value {
	if !address.known {
		return value{}
	}
	if i := p.stores.find(address.bits); i >= 0 {
		return p.stores.value(i)
	}
	bits, ok := p.process.Word(address.bits)
	return value{bits, ok}
}

func (p *path) store(address, v value) {
	if address.known {
		p.stores.put(address.bits, v)
	}
}

func (p *path) push(v value) {
	p.Values[x86.RSP] -= x86.WordSize
	p.store(p.register(x86.RSP), v)
}

func (p *path) pop() value {
	top := p.load(p.register(x86.RSP))
	p.Values[x86.RSP] += x86.WordSize
	return top
}
