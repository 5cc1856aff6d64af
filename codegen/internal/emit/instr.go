package emit

import (
	"math"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/regalloc"
)

var sizes = map[int]asm.Size{1: asm.Byte, 2: asm.Half, 4: asm.Word, 8: asm.DWord}

func (e *emitter) instr(instr *ir.Instr) {
	switch instr.Op {
	case ir.Call:
		e.call(instr)
	case ir.Store, ir.AtomicAdd:
		e.store(instr)
	default:
		result := regalloc.Temp0
		if home := e.homes[instr.Dst]; !home.Spilled {
			result = home.Reg
		}
		e.assign(instr.Dst, e.compute(instr, result))
	}
}

// compute leaves the instruction's result in a register, if it can in the one given.
func (e *emitter) compute(instr *ir.Instr, result asm.Register) asm.Register {
	x := instr.Args[0]
	switch instr.Op {
	case ir.Move:
		return e.fetch(x, result)
	case ir.Load:
		base, offset := e.address(x)
		e.put(asm.LoadMem(result, base, offset, sizes[instr.Size]))
	case ir.Swap:
		e.fetchInto(result, x)
		e.put(asm.HostTo(asm.BE, result, sizes[instr.Size]))
	case ir.Opaque:
		// Negation is the one operation that the verifier allows on every kind of pointer.
		e.fetchInto(result, x)
		e.put(asm.Neg.Imm(result, 0), asm.Neg.Imm(result, 0))
	case ir.Clamp:
		within, limit := e.code.newLabel(), instr.Args[1].N
		e.fetchInto(result, x)
		e.jump(asm.Instruction{OpCode: asm.JLE.Op(asm.ImmSource), Dst: result, Constant: limit}, within)
		e.put(asm.Mov.Imm(result, int32(limit)))
		e.code.mark(within)
	default:
		return e.binary(instr.Op, x, instr.Args[1], result)
	}
	return result
}

func (e *emitter) binary(op ir.Op, x, y ir.Value, result asm.Register) asm.Register {
	if op.Info().Commutative && (x.IsConst() || e.isIn(y, result)) {
		x, y = y, x
	}
	if y.IsConst() && (op == ir.Shl || op == ir.Shr || op == ir.Sar) {
		y.N &= 63
	}
	switch {
	case op == ir.And && y == ir.Const(math.MaxUint32):
		e.put(asm.Mov.Reg32(result, e.fetch(x, result)))
	case isImmediate(y):
		e.fetchInto(result, x)
		e.put(op.Info().ALU.Imm(result, int32(y.N)))
	default:
		right := e.fetch(y, regalloc.Temp1)
		if right == result && x != y {
			result = regalloc.Temp0
		}
		e.fetchInto(result, x)
		e.put(op.Info().ALU.Reg(result, right))
	}
	return result
}

func (e *emitter) store(instr *ir.Instr) {
	base, offset := e.address(instr.Args[0])
	value, size := instr.Args[1], sizes[instr.Size]
	if value.IsConst() && instr.Size < 8 {
		value.N = int64(int32(value.N))
	}
	switch {
	case instr.Dst != 0:
		e.fetchInto(regalloc.Temp1, value)
		fetch := asm.FetchAdd.Mem(base, regalloc.Temp1, size, offset)
		// cilium/ebpf v0.22 would leave this out, and the instruction would be a plain add.
		fetch.Constant = unix.BPF_FETCH
		e.put(fetch)
		e.assign(instr.Dst, regalloc.Temp1)
	case instr.Op == ir.AtomicAdd:
		e.put(asm.AddAtomic.Mem(base, e.fetch(value, regalloc.Temp1), size, offset))
	case isImmediate(value):
		e.put(asm.Instruction{OpCode: asm.StoreImmOp(size), Dst: base, Offset: offset, Constant: value.N})
	default:
		e.put(asm.StoreMem(base, offset, e.fetch(value, regalloc.Temp1), size))
	}
}

func (e *emitter) call(instr *ir.Instr) {
	var moves []move
	inRegister := func(v ir.Value) bool { return v.Kind == ir.Register && !e.homes[v.Reg].Spilled }
	for i, arg := range instr.Args {
		if inRegister(arg) {
			moves = append(moves, move{to: argument(i), from: e.homes[arg.Reg].Reg})
		}
	}
	e.shuffle(moves)
	for i, arg := range instr.Args {
		if inRegister(arg) {
			e.offset(argument(i), arg.N)
		} else {
			e.fetchInto(argument(i), arg)
		}
	}
	if instr.Callee != "" {
		e.put(asm.Call.Label(instr.Callee))
	} else {
		e.put(instr.Helper.Call())
	}
	if instr.Dst != 0 {
		e.assign(instr.Dst, asm.R0)
	}
}

// receive moves the parameters to their homes. They are tracked, so spill only to the frame.
func (e *emitter) receive(params []ir.Reg) {
	var moves []move
	for i, param := range params {
		if home := e.homes[param]; !home.Spilled {
			moves = append(moves, move{to: home.Reg, from: argument(i)})
			continue
		}
		e.assign(param, argument(i))
	}
	e.shuffle(moves)
}

func argument(index int) asm.Register { return asm.R1 + asm.Register(index) }
