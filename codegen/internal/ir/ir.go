// Package ir is the compiler's intermediate form: functions of basic blocks over any
// number of 64-bit virtual registers.
//
// A register may be assigned more than once, but is assigned before it is read on every
// path. Blocks are kept in the order of the source: a jump goes backwards only to the head
// of a loop, and loops nest. The register allocator relies on both.
package ir

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
)

// A Reg is a virtual register. Zero is no register.
type Reg int32

// A Kind says what a Value's number is added to.
type Kind uint8

// The kinds of value. All but Register can be made again anywhere, so they are never spilled.
const (
	Constant Kind = iota // nothing
	Register             // Reg
	Frame                // the frame pointer
	MapValue             // the address of the only value of the array Name
	Map                  // the map Name itself
	Function             // the address of the function Name
	Variable             // none: this is the kernel's per-CPU variable whose BTF id is the number
)

// A Value is an operand. The zero Value is the constant 0.
type Value struct {
	Kind Kind
	Reg  Reg
	N    int64
	Name string
}

// Const returns a constant.
func Const[T ~int | ~int64 | ~uint32 | ~uint64](n T) Value { return Value{N: int64(n)} }

// Plus returns the value n greater, which as an address costs no instruction.
func (v Value) Plus(n int) Value {
	v.N += int64(n)
	return v
}

// IsConst reports whether the value is the number v.N.
func (v Value) IsConst() bool { return v.Kind == Constant }

// An Instr computes Dst, if it has one, from Args.
type Instr struct {
	Op   Op
	Dst  Reg
	Args []Value
	// Size is the width in bytes of a Load, Store or Swap.
	Size int
	// A Call goes to the function Callee, or if that is empty to Helper.
	Callee string
	Helper asm.BuiltinFunc
	Source fmt.Stringer
}

// A Block is a run of instructions, and then a return, a jump or a branch for 0, 1 or 2
// successors. A return has one of Args. A branch compares two, and goes to Next[0] if Cond holds.
type Block struct {
	Instrs []Instr
	Next   []*Block
	Cond   Cond
	Args   []Value
	Source fmt.Stringer
	// Cold blocks are placed out of the way of the others.
	Cold bool
	// Index is the block's place in Func.Blocks.
	Index int
}

// A Func is one BPF function.
type Func struct {
	Name   string
	Params []Reg
	Blocks []*Block
	// Global is set if the verifier is to check the function once, for any numbers as its arguments.
	Global bool
	// Tracked has an entry for each register. It is set for those of which the verifier must
	// keep its knowledge: pointers, and numbers whose bounds it needs.
	Tracked []bool
	// ObjectBytes is how much of the frame, from the top, is in use before any spill.
	ObjectBytes int
	// Overflow is zero, or the address in scratch memory for spills that the frame has no room
	// for. Its register is assigned once, and is then valid in all the blocks that follow.
	Overflow Value
}

// Definitions returns how often each register is assigned.
func (f *Func) Definitions() []int {
	count := make([]int, len(f.Tracked))
	for _, param := range f.Params {
		count[param]++
	}
	for _, block := range f.Blocks {
		for i := range block.Instrs {
			count[block.Instrs[i].Dst]++
		}
	}
	return count
}

// NewReg returns an unused register.
func (f *Func) NewReg(tracked bool) Value {
	f.Tracked = append(f.Tracked, tracked)
	return Value{Kind: Register, Reg: Reg(len(f.Tracked) - 1)}
}
