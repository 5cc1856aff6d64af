package code

import (
	"debug/elf"
	"iter"

	"sonde/usym/arch"
	"sonde/usym/elffile"
)

// maxInstruction is the length of the longest on any processor.
const maxInstruction = 15

// An instructionSet is all that this package needs to be told about one processor's code.
type instructionSet interface {
	// decode yields each instruction of code that starts at an address, up to one that is unknown.
	// An instruction is valid until the next is yielded.
	decode(text []byte, address uint64) iter.Seq[*instruction]
	// apparentJumps yields the address and the target of all that may be a direct jump, at any offset and without decoding.
	apparentJumps(text []byte, address uint64) iter.Seq2[uint64, uint64]
	// apparentCalls does that for calls, direct or through a slot. They have only their places, and a target or data.
	apparentCalls(text []byte, address uint64) iter.Seq[instruction]
	// stubAt returns the start of the stub around an address of a procedure linkage table, and the slot that it jumps through.
	stubAt(f *elffile.File, table, address uint64) (start, slot uint64, ok bool)
	// bearsUprobe reports whether the kernel accepts a uprobe on the first instruction of text, and runs that rightly.
	bearsUprobe(text []byte) bool
	// isIndivisible reports whether the code before a place and the code from there on must run with no trap between them.
	isIndivisible(before, after []byte) bool
	// seeThrough makes a direct call or jump stand for the few instructions that a compiler or a linker has put at its target.
	seeThrough(f *elffile.File, in *instruction)
	// pastStackCheck is Go.Entry.
	pastStackCheck(g *Go, start uint64) uint64
	// pastRestart is Go.PastRestart.
	pastRestart(g *Go, address uint64) uint64
}

// A processor is the one that a file's code is for.
type processor struct {
	*arch.Arch
	instructionSet
}

func processorOf(f *elffile.File) processor {
	switch f.Machine {
	case elf.EM_X86_64, elf.EM_386: // 32-bit code is never probed, and decodes well enough to find its labels' ends.
		return processor{arch.X86, x86Set{}}
	case elf.EM_AARCH64:
		return processor{arch.ARM64, arm64Set{}}
	}
	return processor{&arch.Arch{}, unknownSet{}}
}

// first decodes one instruction.
func (p processor) first(text []byte, address uint64) (instruction, bool) {
	for in := range p.decode(text, address) {
		return *in, true
	}
	return instruction{}, false
}

// An instruction is one of any processor, as far as this package cares.
type instruction struct {
	at, next uint64
	op       op
	// prefix is the length of one that assembly may jump over.
	prefix uint64

	// target is where it leads, if it is a direct call, jump or branch. condition is a Jump's.
	target    uint64
	direct    bool
	condition Condition
	// table is where an indirect jump takes its target from, if it is indexed.
	table   jumpTable
	indexed bool

	// result and source are whole general registers, or arch.NoRegister.
	result, source arch.Register
	// constant is its source, if that is immediate.
	constant  int64
	immediate bool
	// data is the address that it names relative to the program counter, if it hasData. dataIsSource is false for a store there.
	data                  uint64
	hasData, dataIsSource bool
	// stack is its operand in memory, if that counts from the stack pointer or the frame pointer.
	stack stackOperand

	// padding is set if assemblers fill the space between functions with it.
	padding bool
	// isData is set for a word among the code that an earlier instruction loads.
	isData bool
	// locks is set for an atomic compare-and-exchange, and exchanges for an exchange of a register with memory.
	locks, exchanges bool
	// readsLink is set if it uses the link register, other than to save it or to return.
	readsLink bool
	// restoresLink is set for the load with which an epilogue takes back the link register.
	restoresLink bool
	// switchesStack is set for a write to the stack pointer that does not start from it or from the frame pointer.
	growsStack, switchesStack bool
	changesOnlyVectors        bool
}

type stackOperand struct {
	base    arch.Register // or arch.NoRegister
	offset  int32
	indexed bool
}

type op uint8

const (
	opOther op = iota
	opNop
	opMove
	opAddress // takes the address of its operand
	opCompare // of two numbers
	opPop
	opCall
	opJump   // is always taken
	opBranch // is direct, and may not be taken
	opReturn
	opSyscall
	opTrap // stops the thread, which may then go on
	opHalt // stops it for good
)

// leaves reports whether the next instruction is reached only from elsewhere.
func (o op) leaves() bool { return o == opReturn || o == opJump }

func (in *instruction) moves(constant int64) bool {
	return in.op == opMove && in.immediate && in.constant == constant
}

// unknownSet is for a processor that sonde has no description of. No instruction is known.
type unknownSet struct{}

func (unknownSet) decode([]byte, uint64) iter.Seq[*instruction] {
	return func(func(*instruction) bool) {}
}

func (unknownSet) apparentJumps([]byte, uint64) iter.Seq2[uint64, uint64] {
	return func(func(uint64, uint64) bool) {}
}

func (unknownSet) apparentCalls([]byte, uint64) iter.Seq[instruction] {
	return func(func(instruction) bool) {}
}

func (unknownSet) stubAt(*elffile.File, uint64, uint64) (start, slot uint64, ok bool) { return }
func (unknownSet) bearsUprobe([]byte) bool                                            { return false }
func (unknownSet) isIndivisible(_, _ []byte) bool                                     { return false }
func (unknownSet) seeThrough(*elffile.File, *instruction)                             {}
func (unknownSet) pastRestart(_ *Go, address uint64) uint64                           { return address }
func (unknownSet) pastStackCheck(_ *Go, start uint64) uint64                          { return start }
