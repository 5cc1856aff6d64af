// Package processor has what a script can see of the processor: its registers, its system calls,
// and what its C compiler predefines. Each processor is plain data, which builds on any host.
package processor

import (
	"runtime"
	"slices"
)

// A Processor names its registers as reg() does.
type Processor struct {
	// GOARCH is Go's name for it.
	GOARCH string

	// Registers are the words of struct pt_regs, in order. Aliases are their other names.
	Registers     []string
	Aliases       map[string]string
	PC, SP, Flags string
	// UserMode holds while user code runs.
	UserMode Bits

	// C and Go are the calling conventions. Goroutine has the running g in Go's.
	C, Go     Convention
	Goroutine string
	// GoroutineStays is set if all of Go's code has it there, and need have it nowhere else.
	GoroutineStays bool
	// PushedByCall is the number of bytes that a call instruction puts on the stack, and a return takes off.
	PushedByCall int
	// InstructionSize is that of every instruction, or 0 if they differ.
	InstructionSize uint64
	// TagBits is the number of an address's top bits that loads and stores ignore.
	TagBits int
	// WeakOrder says that another CPU may see two loads, or two stores, out of their order.
	WeakOrder bool

	Syscalls Syscalls
	Compiler Compiler
}

// Bits holds if the bits of Mask, in the word called Name, have the Value.
type Bits struct {
	Name        string
	Mask, Value uint64
}

// A Convention says where a function has its integers and pointers.
type Convention struct {
	Arguments []string
	Result    string
	// FirstOnStack is the offset of the first argument on the stack, from the stack pointer on entry.
	FirstOnStack int
}

// Syscalls says which system calls there are, and how to find the one that a thread is in.
type Syscalls struct {
	// Names has runs of consecutive calls, by the number of the first.
	Names map[int]string
	// Number, of NumberSize bytes, and Arguments are among the Registers, or the Extra words that follow those.
	Number           string
	NumberSize       int
	Arguments, Extra []string
	// Native, of a member of thread_info, holds unless the call is a 32-bit program's.
	Native Bits
	// The registers that the kernel saved end at one of the StackTops in the thread's kernel stack:
	// the first at which the low 16 bits of the register Marker are MarkerValue.
	StackTops   []int
	Marker      string
	MarkerValue uint64
	// Where no register marks them, they end at the first multiple of SmallestStack above
	// the kernel's stack pointer, which a thread leaves in the member SwitchedSP of its task.
	SwitchedSP    []string
	SmallestStack uint64
}

// Compiler is what the processor's C compiler differs in.
type Compiler struct {
	// KernelFolder is the one under arch/ in the kernel's source, and Multiarch the one under /usr/include.
	KernelFolder, Multiarch string
	// Predefined is C that comes before all other.
	Predefined string
	// UnsignedChar is set if a plain char has no sign.
	UnsignedChar bool
}

var all = []*Processor{X86, ARM64}

// Host is the processor that sonde runs on. If sonde has no description of it, it has no registers and no system calls.
var Host = host()

func host() *Processor {
	for _, p := range all {
		if p.GOARCH == runtime.GOARCH {
			return p
		}
	}
	return &Processor{GOARCH: runtime.GOARCH}
}

const wordSize = 8

// Offset returns that of a register in struct pt_regs. It is negative for an unknown name.
func (p *Processor) Offset(register string) int {
	if name, ok := p.Aliases[register]; ok {
		register = name
	}
	return wordSize * slices.Index(p.Registers, register)
}

// SavedOffset is Offset for the registers that the kernel saves as a thread leaves its program.
func (p *Processor) SavedOffset(register string) int {
	return wordSize * slices.Index(slices.Concat(p.Registers, p.Syscalls.Extra), register)
}

// RegistersSize returns that of the part of struct pt_regs which every probe with registers is given.
func (p *Processor) RegistersSize() int { return wordSize * len(p.Registers) }
