package code

import (
	"bytes"
	"debug/elf"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/elffile"
	"sonde/usym/internal/insn"
	"sonde/usym/internal/pclntab"
)

// Go is the Go code of a file, stripped or not. A nil *Go has no functions.
type Go struct {
	file  *elffile.File
	table *pclntab.Table
}

// OpenGo returns nil for a file without Go code.
func OpenGo(f *elffile.File) *Go {
	if table := pclntab.Open(f); table != nil {
		return &Go{f, table}
	}
	return nil
}

// Holds reports whether an address is in a Go function, and not in C that is linked beside it.
func (g *Go) Holds(address uint64) bool {
	if g == nil {
		return false
	}
	function, ok := g.table.Find(address)
	// Go's own linker lists the C functions too, but knows nothing of their frames.
	sizes := pclntab.Values{}
	if ok {
		sizes = function.FrameSizes()
	}
	return sizes.Next()
}

// Functions lists the functions whose names start with prefix. Their sizes include padding.
func (g *Go) Functions(prefix string) (symbols []elffile.Symbol) {
	for i := 0; g != nil && i < g.table.Len(); i++ {
		if f := g.table.Func(i); bytes.HasPrefix(f.Name(), []byte(prefix)) {
			symbols = append(symbols, elffile.Symbol{Name: string(f.Name()), Address: f.Entry, Size: f.End - f.Entry, Type: elf.STT_FUNC})
		}
	}
	return symbols
}

// Entry returns the first address of a function that runs once for each call.
// A function that finds its stack too small grows it and starts over, so this is
// the address after that check. The arguments and the stack pointer are as on entry.
func (g *Go) Entry(start uint64) uint64 {
	const maxCheck = 64
	text, _ := g.file.ReadAddress(start, maxCheck)
	compared := false
	for at := start; ; {
		inst, ok := insn.Decode(text)
		if !ok || inst.Args[0] == x86asm.RSP && inst.Op != x86asm.CMP {
			return start
		}
		text, at = text[inst.Len:], at+uint64(inst.Len)
		switch inst.Op {
		case x86asm.CMP: // with the limit in the goroutine's descriptor
			limit, _ := inst.Args[1].(x86asm.Mem)
			compared = limit.Base == x86asm.R14
		case x86asm.JBE:
			if compared {
				return at
			}
			return start
		case x86asm.MOV, x86asm.LEA, x86asm.SUB, x86asm.JB, x86asm.NOP:
		default:
			return start
		}
	}
}
