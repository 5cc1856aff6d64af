package emit

import (
	"slices"

	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/regalloc"
)

func isImmediate(v ir.Value) bool { return v.IsConst() && v.N == int64(int32(v.N)) }

// isIn reports whether the value is what the machine register holds.
func (e *emitter) isIn(v ir.Value, reg asm.Register) bool {
	return v.Kind == ir.Register && v.N == 0 && e.homes[v.Reg] == regalloc.Home{Reg: reg}
}

// fetch returns a register that holds the value: its home, or else temp.
func (e *emitter) fetch(v ir.Value, temp asm.Register) asm.Register {
	if home := e.homes[v.Reg].Reg; e.isIn(v, home) {
		return home
	}
	e.fetchInto(temp, v)
	return temp
}

// fetchInto puts the value in a register, and touches no other.
func (e *emitter) fetchInto(to asm.Register, v ir.Value) {
	switch v.Kind {
	case ir.Constant:
		if isImmediate(v) {
			e.put(asm.Mov.Imm(to, int32(v.N)))
		} else {
			e.put(asm.LoadImm(to, v.N, asm.DWord))
		}
	case ir.Register:
		e.reload(to, e.homes[v.Reg])
		e.offset(to, v.N)
	case ir.Frame:
		e.move(to, asm.RFP)
		e.offset(to, v.N)
	case ir.MapValue:
		e.put(asm.LoadMapValue(to, 0, uint32(v.N)).WithReference(v.Name))
	case ir.Map:
		e.put(asm.LoadMapPtr(to, 0).WithReference(v.Name))
	case ir.Function:
		e.put(asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: to, Src: asm.PseudoFunc, Constant: -1}.WithReference(v.Name))
	case ir.Variable:
		e.put(asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: to, Src: unix.BPF_PSEUDO_BTF_ID, Constant: v.N})
	}
}

func (e *emitter) reload(to asm.Register, home regalloc.Home) {
	if !home.Spilled {
		e.move(to, home.Reg)
		return
	}
	base, offset := e.slot(home, to)
	e.put(asm.LoadMem(to, base, offset, asm.DWord))
}

// slot returns the base and offset of a spill. It uses temp if the offset needs over 16 bits.
func (e *emitter) slot(home regalloc.Home, temp asm.Register) (asm.Register, int16) {
	if offset := int16(home.Offset); int(offset) == home.Offset {
		return home.Reg, offset
	}
	e.move(temp, home.Reg)
	e.offset(temp, int64(home.Offset))
	return temp, 0
}

// assign moves a result to the home of its virtual register.
func (e *emitter) assign(dst ir.Reg, from asm.Register) {
	home, temp := e.homes[dst], regalloc.Temp0
	if !home.Spilled {
		e.move(home.Reg, from)
		return
	}
	if from == temp {
		temp = regalloc.Temp1
	}
	base, offset := e.slot(home, temp)
	e.put(asm.StoreMem(base, offset, from, asm.DWord))
}

// address returns the base and offset for a memory access. It may use Temp0.
func (e *emitter) address(v ir.Value) (asm.Register, int16) {
	offset := int16(v.N)
	switch {
	case v.Kind == ir.Frame:
		return asm.RFP, offset
	case v.Kind == ir.Register && int64(offset) == v.N:
		return e.fetch(v.Plus(-int(offset)), regalloc.Temp0), offset
	}
	return e.fetch(v, regalloc.Temp0), 0
}

func (e *emitter) offset(reg asm.Register, n int64) {
	if n != 0 {
		e.put(asm.Add.Imm(reg, int32(n)))
	}
}

func (e *emitter) move(to, from asm.Register) {
	if to != from {
		e.put(asm.Mov.Reg(to, from))
	}
}

type move struct{ to, from asm.Register }

// shuffle makes the moves as if all at once. It breaks cycles through Temp0.
func (e *emitter) shuffle(moves []move) {
	moves = slices.DeleteFunc(moves, func(m move) bool { return m.to == m.from })
	for len(moves) > 0 {
		safe := slices.IndexFunc(moves, func(m move) bool {
			return !slices.ContainsFunc(moves, func(other move) bool { return other.from == m.to })
		})
		if safe < 0 {
			e.move(regalloc.Temp0, moves[0].from)
			moves[0].from = regalloc.Temp0
			continue
		}
		e.move(moves[safe].to, moves[safe].from)
		moves = slices.Delete(moves, safe, safe+1)
	}
}
