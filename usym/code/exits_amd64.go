package code

import (
	"fmt"
	"slices"
	"sort"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/cfi"
	"sonde/usym/elffile"
	"sonde/usym/internal/insn"
)

// maxParts bounds the pieces into which a compiler may have split one function.
const maxParts = 8

// CanThrow reports whether C++ exceptions may pass through a file's code.
func CanThrow(f *elffile.File) bool {
	if f.Section(".gcc_except_table") != nil {
		return true
	}
	return slices.ContainsFunc(f.Needed(), func(name string) bool {
		return elffile.IsLibrary(name, "libstdc++") || elffile.IsLibrary(name, "libc++")
	})
}

// Exits returns the addresses of a function's return instructions, those in its
// cold part included. tailCalls says that it may also leave by a jump.
func Exits(f *elffile.File, function elffile.Symbol) (returns []uint64, tailCalls bool, err error) {
	if function.Size == 0 || function.Size > maxFunction {
		return nil, false, fmt.Errorf("the size of %s is %d bytes", function.Name, function.Size)
	}
	e := exits{file: f, rules: cfi.New(f, nil), parts: []part{{function.Address, function.Address + function.Size}}}
	for i := 0; i < len(e.parts); i++ {
		if err := e.scan(e.parts[i]); err != nil {
			return nil, false, fmt.Errorf("%s: %w", function.Name, err)
		}
	}
	return e.returns, e.tailCalls, nil
}

type part struct{ start, end uint64 }

type exits struct {
	file      *elffile.File
	rules     *cfi.Table
	parts     []part
	returns   []uint64
	tailCalls bool
}

func (e *exits) scan(p part) error {
	text, err := e.file.ReadAddress(p.start, p.end-p.start)
	for at := p.start; len(text) > 0; {
		inst, ok := insn.Decode(text)
		if !ok {
			return fmt.Errorf("the instruction at %#x is unknown", at)
		}
		target, direct := insn.Target(&inst, at)
		within := func(p part) bool { return p.start <= target && target < p.end }
		switch {
		case inst.Op == x86asm.RET:
			e.returns = append(e.returns, at)
		case inst.Op == x86asm.CALL, !direct && inst.Op != x86asm.JMP, direct && slices.ContainsFunc(e.parts, within):
		case !e.hasFrame(at):
			// Without a frame, a switch's jump table looks like a tail call too.
			e.tailCalls = true
		case direct:
			e.addPart(target)
		}
		text, at = text[inst.Len:], at+uint64(inst.Len)
	}
	return err
}

// hasFrame reports whether more than the return address is on the stack, so that a jump cannot be a tail call.
func (e *exits) hasFrame(address uint64) bool {
	offset, _ := e.file.Offset(address)
	rule := e.rules.Rule(offset)
	return rule.Form == cfi.Called && (rule.CFA.Computed || rule.CFA.Register != cfi.RSP || rule.CFA.Offset != cfi.WordSize)
}

// addPart adds the code around an address, as far as its unwind rules reach.
func (e *exits) addPart(address uint64) {
	offset, _ := e.file.Offset(address)
	start, ok := e.rules.Function(offset)
	if !ok || len(e.parts) == maxParts {
		e.tailCalls = true // it leaves for somewhere unknown
		return
	}
	rest := sort.Search(maxFunction, func(n int) bool {
		again, ok := e.rules.Function(offset + uint64(n))
		return !ok || again != start
	})
	e.parts = append(e.parts, part{address - (offset - start), address + uint64(rest)})
}
