package emulator

import (
	"math/rand/v2"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"sonde/tests/need"
)

func randomProgram(random *rand.Rand) asm.Instructions {
	operations := []asm.ALUOp{asm.Mov, asm.Add, asm.Sub, asm.Mul, asm.Div, asm.Mod, asm.And, asm.Or, asm.Xor, asm.LSh, asm.RSh, asm.ArSh}
	conditions := []asm.JumpOp{asm.JEq, asm.JNE, asm.JSet, asm.JGT, asm.JGE, asm.JLT, asm.JLE, asm.JSGT, asm.JSGE, asm.JSLT, asm.JSLE}
	sizes := []asm.Size{asm.Byte, asm.Half, asm.Word, asm.DWord}
	register := func() asm.Register { return asm.Register(1 + random.IntN(5)) }
	program := asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol("main"), asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord)}
	for r := asm.R1; r <= asm.R5; r++ {
		program = append(program, asm.LoadImm(r, int64(random.Uint64())>>random.IntN(64), asm.DWord))
	}
	for range 40 {
		op, condition, to := operations[random.IntN(len(operations))], conditions[random.IntN(len(conditions))], register()
		next := []asm.Instruction{
			op.Reg(to, register()), op.Reg32(to, register()), op.Imm(to, 1+random.Int32N(31)), op.Imm32(to, 1+random.Int32N(31)),
			asm.Add.Imm(to, -random.Int32()), asm.Neg.Imm(to, 0), asm.Neg.Imm32(to, 0),
			asm.HostTo(asm.BE, to, sizes[1+random.IntN(3)]), asm.HostTo(asm.LE, to, sizes[1+random.IntN(3)]),
			asm.StoreMem(asm.RFP, -8, to, sizes[random.IntN(4)]), asm.LoadMem(to, asm.RFP, -8, sizes[random.IntN(4)]),
			condition.Reg(to, register(), ""), condition.Reg32(to, register(), ""), condition.Imm(to, -random.Int32N(9), ""),
		}[random.IntN(14)]
		if next.OpCode.Class().IsJump() {
			next.Offset = 1
		}
		program = append(program, next, asm.Add.Reg(asm.R0, to), asm.Mul.Imm(asm.R0, 31))
	}
	return append(program, asm.Mov.Reg(asm.R1, asm.R0), asm.RSh.Imm(asm.R1, 32), asm.Xor.Reg32(asm.R0, asm.R1), asm.Return())
}

func TestAgreesWithTheKernel(t *testing.T) {
	need.Root(t)
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		spec := &ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "GPL", Instructions: randomProgram(random)}
		program, err := ebpf.NewProgram(spec)
		if err != nil {
			t.Fatal(err)
		}
		want, err := program.Run(&ebpf.RunOptions{})
		if program.Close(); err != nil {
			t.Fatal(err)
		}
		got, err := New(&ebpf.CollectionSpec{Programs: map[string]*ebpf.ProgramSpec{"": spec}}, "").Call("main")
		if err != nil || got != uint64(want) {
			t.Fatalf("got %#x, %v, want %#x from\n%v", got, err, want, spec.Instructions)
		}
	}
}

func TestBadAddressIsAnError(t *testing.T) {
	spec := &ebpf.ProgramSpec{Instructions: asm.Instructions{asm.LoadMem(asm.R0, asm.R1, 0, asm.DWord).WithSymbol("main"), asm.Return()}}
	if _, err := New(&ebpf.CollectionSpec{Programs: map[string]*ebpf.ProgramSpec{"": spec}}, "").Call("main", 0); err == nil {
		t.Error("null was read")
	}
}
