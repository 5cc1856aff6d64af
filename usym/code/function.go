package code

import (
	"debug/elf"
	"sort"
	"strings"

	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// IsCalled reports whether a function starts with the stack as a call leaves it.
// A program's entry, a signal's trampoline and the cold part of a function do not.
func IsCalled(rules *cfi.Table, function elffile.Symbol) bool {
	offset, _ := rules.File().Offset(function.Address)
	rule := rules.Rule(offset)
	if !rule.HasRules() {
		return !strings.Contains(function.Name, ".cold")
	}
	return rule.Form == cfi.Called && !rule.IsOutermost() && processorOf(rules.File()).isAsOnEntry(rule.CFA)
}

// isAsOnEntry reports whether the stack pointer is where a call leaves it.
func (p processor) isAsOnEntry(cfa cfi.CFA) bool {
	return !cfa.Computed && cfa.Register == p.Frames.SP && cfa.Offset == p.Frames.Pushed()
}

// FunctionAt returns the nameless function around an address, as far as its unwind rules reach.
func FunctionAt(rules *cfi.Table, address uint64) (elffile.Symbol, bool) {
	offset, _ := rules.File().Offset(address)
	start, ok := rules.Function(offset)
	if !ok {
		return elffile.Symbol{}, false
	}
	rest := sort.Search(maxFunction, func(n int) bool {
		again, ok := rules.Function(offset + uint64(n))
		return !ok || again != start
	})
	return elffile.Symbol{Address: address - (offset - start), Size: offset - start + uint64(rest), Type: elf.STT_FUNC}, true
}
