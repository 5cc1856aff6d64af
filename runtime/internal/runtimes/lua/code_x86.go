package lua

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/runtime/internal/runtimes"
	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

const maxFunctionSize = 1 << 18

// machineCode finds the functions of a file that has no symbols for them.
type machineCode struct{ rules *cfi.Table }

func openCode(file *elffile.File) machineCode { return machineCode{cfi.New(file, nil, nil)} }

// A nativeFunction is what one's instructions tell of it.
type nativeFunction struct {
	runtimes.Range
	bytes []byte
	// callees are what it calls or jumps to outside itself, and addresses the code whose address it takes.
	callees, addresses []uint64
	// dispatches and callsPointer say that it jumps to, or calls, an address that it has computed.
	dispatches, callsPointer bool
}

func (f *nativeFunction) size() uint64 { return f.End - f.Start }

// functionAt returns an empty one if none holds the address.
func (c machineCode) functionAt(address uint64) *nativeFunction {
	file, f := c.rules.File(), new(nativeFunction)
	symbol, found := code.FunctionAt(c.rules, address)
	offset, stored := file.Offset(symbol.Address)
	if !found || !stored || symbol.Size > maxFunctionSize {
		return f
	}
	f.bytes, _ = file.ReadAddress(symbol.Address, symbol.Size) // What cannot be read has no instructions.
	f.Range = runtimes.Range{Start: offset, End: offset + uint64(len(f.bytes))}
	for at, inst := range x86.All(f.bytes, symbol.Address) {
		memory, _ := inst.Args[0].(x86asm.Mem)
		if target, direct := x86.Target(inst, at); direct {
			if target-symbol.Address >= symbol.Size && !slices.Contains(f.callees, target) {
				f.callees = append(f.callees, target)
			}
		} else if taken := addressTaken(inst, at); file.IsCode(taken) {
			f.addresses = append(f.addresses, taken)
		} else if memory.Base != x86asm.RIP {
			f.dispatches = f.dispatches || inst.Op == x86asm.JMP
			f.callsPointer = f.callsPointer || inst.Op == x86asm.CALL
		}
	}
	return f
}

// addressTaken returns the constant that an instruction loads, or 0.
func addressTaken(inst *x86asm.Inst, at uint64) uint64 {
	if memory, ok := inst.Args[1].(x86asm.Mem); ok && inst.Op == x86asm.LEA && memory.Base == x86asm.RIP {
		return at + uint64(inst.Len) + uint64(x86.Displacement(memory))
	}
	if constant, ok := inst.Args[1].(x86asm.Imm); ok && inst.Op == x86asm.MOV {
		return uint64(constant)
	}
	return 0
}
