package ir

import (
	"fmt"

	"github.com/cilium/ebpf/asm"
)

// A Builder appends instructions to a function, folding constants as it goes. Code that
// follows a jump or a return goes into a block that nothing reaches.
type Builder struct {
	Func *Func
	// Source is given to the instructions that follow.
	Source fmt.Stringer

	block  *Block
	cold   bool
	budget *Budget
}

// A Budget is how many more instructions and blocks the builders that share it may add.
// The one that takes it below zero panics.
type Budget int

func (b *Budget) spend() {
	if *b--; *b < 0 {
		panic("the budget of operations is spent")
	}
}

// NewBuilder starts a function.
func NewBuilder(name string, budget *Budget) *Builder {
	b := &Builder{Func: &Func{Name: name, Tracked: []bool{false}}, budget: budget}
	b.Enter(new(Block))
	return b
}

// Param adds a parameter, which is tracked.
func (b *Builder) Param() Value {
	param := b.Func.NewReg(true)
	b.Func.Params = append(b.Func.Params, param.Reg)
	return param
}

func (b *Builder) current() *Block {
	if b.block == nil {
		b.Enter(new(Block))
	}
	return b.block
}

func (b *Builder) add(instr Instr) {
	b.budget.spend()
	instr.Source = b.Source
	block := b.current()
	block.Instrs = append(block.Instrs, instr)
}

func (b *Builder) define(instr Instr) Value {
	result := b.Func.NewReg(false)
	instr.Dst = result.Reg
	b.add(instr)
	return result
}

// Track marks a value as one of which the verifier must keep its knowledge, and returns it.
func (b *Builder) Track(v Value) Value {
	if v.Kind == Register {
		b.Func.Tracked[v.Reg] = true
	}
	return v
}

// Copy returns a new register that holds v, and that Set may change.
func (b *Builder) Copy(v Value) Value { return b.define(Instr{Op: Move, Args: []Value{v}}) }

// Set assigns to a register.
func (b *Builder) Set(register, v Value) { b.add(Instr{Op: Move, Dst: register.Reg, Args: []Value{v}}) }

// Binary applies a binary operation. The result may be one of the operands.
func (b *Builder) Binary(op Op, x, y Value) Value {
	if result, ok := Simplify(op, x, y); ok {
		return result
	}
	return b.define(Instr{Op: op, Args: []Value{x, y}})
}

// Clamp returns v, or limit if v is greater as an unsigned number.
func (b *Builder) Clamp(v Value, limit int) Value { return b.Track(b.Binary(Clamp, v, Const(limit))) }

// Swap reverses the low size bytes of v.
func (b *Builder) Swap(v Value, size int) Value {
	return b.define(Instr{Op: Swap, Size: size, Args: []Value{v}})
}

// Opaque turns a pointer into a number.
func (b *Builder) Opaque(v Value) Value { return b.define(Instr{Op: Opaque, Args: []Value{v}}) }

// Extend returns the low size bytes of v, extended to 64 bits.
func (b *Builder) Extend(v Value, size int, signed bool) Value {
	unused := 64 - 8*size
	if signed {
		return b.Binary(Sar, b.Binary(Shl, v, Const(unused)), Const(unused))
	}
	return b.Binary(And, v, Const(^uint64(0)>>unused))
}

// Load reads size bytes of memory that the verifier knows.
func (b *Builder) Load(address Value, size int) Value {
	return b.define(Instr{Op: Load, Size: size, Args: []Value{address}})
}

// Store writes the low size bytes of v.
func (b *Builder) Store(address Value, size int, v Value) {
	b.add(Instr{Op: Store, Size: size, Args: []Value{address, v}})
}

// AtomicAdd adds to 8 bytes of memory. Using its result needs a kernel with atomic fetches.
func (b *Builder) AtomicAdd(address, v Value) Value {
	return b.define(Instr{Op: AtomicAdd, Size: 8, Args: []Value{address, v}})
}

// Helper calls a helper of the kernel.
func (b *Builder) Helper(helper asm.BuiltinFunc, args ...Value) Value {
	return b.define(Instr{Op: Call, Helper: helper, Args: args})
}

// Call calls another function of the program, or one of the C library.
func (b *Builder) Call(name string, args ...Value) Value {
	return b.define(Instr{Op: Call, Callee: name, Args: args})
}

// Like repeats an instruction, with other arguments.
func (b *Builder) Like(instr *Instr, args ...Value) Value {
	again := *instr
	again.Args = args
	return b.define(again)
}

// Enter places a block next, lets the code so far run into it, and goes on there.
func (b *Builder) Enter(block *Block) {
	b.budget.spend()
	b.Jump(block)
	block.Index, block.Cold = len(b.Func.Blocks), b.cold
	b.Func.Blocks = append(b.Func.Blocks, block)
	b.block = block
}

func (b *Builder) finish(cond Cond, args []Value, next ...*Block) {
	if b.block != nil {
		b.block.Cond, b.block.Args, b.block.Next, b.block.Source = cond, args, next, b.Source
		b.block = nil
	}
}

// Jump ends the block.
func (b *Builder) Jump(target *Block) { b.finish(0, nil, target) }

// Return ends the block.
func (b *Builder) Return(v Value) { b.finish(0, []Value{v}) }

// Branch ends the block.
func (b *Builder) Branch(cond Cond, x, y Value, yes, no *Block) {
	b.finish(cond, []Value{x, y}, yes, no)
}

// JumpIf jumps if the comparison holds, and otherwise goes on.
func (b *Builder) JumpIf(cond Cond, x, y Value, target *Block) {
	rest := new(Block)
	b.Branch(cond, x, y, target, rest)
	b.Enter(rest)
}

// If runs what body builds if the comparison holds.
func (b *Builder) If(cond Cond, x, y Value, body func()) {
	after := new(Block)
	b.JumpIf(cond.Not(), x, y, after)
	body()
	b.Enter(after)
}

// Rarely is If for a body that is cold. The verifier, which takes the straight path first
// and has room for only so many others, then sees none of the body's branches on that path.
func (b *Builder) Rarely(cond Cond, x, y Value, body func()) {
	rare, after, wasCold := new(Block), new(Block), b.cold
	b.Branch(cond, x, y, rare, after)
	b.cold = true
	b.Enter(rare)
	body()
	b.cold = wasCold
	b.Enter(after)
}

// Test returns 1 if the comparison holds, or else 0.
func (b *Builder) Test(cond Cond, x, y Value) Value {
	result := b.Copy(Const(0))
	b.If(cond, x, y, func() { b.Set(result, Const(1)) })
	return result
}

// NonZero is Test for v != 0, without a branch.
func (b *Builder) NonZero(v Value) Value {
	return b.Binary(Shr, b.Binary(Or, b.Binary(Sub, Const(0), v), v), Const(63))
}
