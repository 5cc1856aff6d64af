package code

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
)

// x86Tables follows, in the order of the code, the few instructions that lead up to a switch's jump:
//
//	cmp $last, %eax; ja default; lea table(%rip), %rdx; movslq (%rdx,%rax,4), %rax; add %rdx, %rax; jmp *%rax
//	cmp $last, %eax; ja default; jmp *table(,%rax,8)
type x86Tables struct {
	addresses map[x86asm.Reg]uint64
	loaded    map[x86asm.Reg]jumpTable
	// compared is the constant of the last comparison, and cases is one more once a branch has made it a bound.
	compared, cases uint64
}

func newX86Tables() *x86Tables {
	return &x86Tables{addresses: map[x86asm.Reg]uint64{}, loaded: map[x86asm.Reg]jumpTable{}}
}

// pass takes in an instruction that ends at next.
func (t *x86Tables) pass(inst *x86asm.Inst, next uint64) {
	to, _ := inst.Args[0].(x86asm.Reg)
	from, _ := inst.Args[1].(x86asm.Mem)
	switch inst.Op {
	case x86asm.CMP:
		limit, _ := inst.Args[1].(x86asm.Imm)
		t.compared = uint64(limit)
	case x86asm.JA:
		t.cases = t.compared%maxCases + 1
	case x86asm.JMP, x86asm.RET, x86asm.CALL:
		t.cases = 0
		clear(t.loaded)
	case x86asm.LEA:
		if from.Base == x86asm.RIP {
			t.addresses[to] = next + uint64(x86.Displacement(from))
		}
	case x86asm.MOV, x86asm.MOVSXD:
		if delete(t.loaded, to); from.Index != 0 {
			t.loaded[to] = t.tableAt(from, inst.Op == x86asm.MOVSXD)
		}
	}
}

func (t *x86Tables) tableAt(entry x86asm.Mem, relative bool) jumpTable {
	table := jumpTable{cases: max(t.cases, 1), entrySize: x86.WordSize}
	if base, known := t.addresses[entry.Base]; known || entry.Base == 0 {
		table.address = base + uint64(x86.Displacement(entry))
	}
	if relative {
		table.relative, table.base, table.entrySize, table.signed = true, table.address, 4, true
	}
	return table
}

// source returns the table from which a jump's operand comes, if it comes from one.
func (t *x86Tables) source(operand x86asm.Arg) (table jumpTable, indexed bool) {
	if entry, ok := operand.(x86asm.Mem); ok && entry.Index != 0 {
		return t.tableAt(entry, false), true
	}
	register, _ := operand.(x86asm.Reg)
	table, indexed = t.loaded[register]
	return table, indexed
}
