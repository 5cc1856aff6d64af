package code

// The kernel refuses a uprobe on some instructions, and runs others wrongly. A script cannot see
// vector registers, so the breakpoint can as well go after one that changes only those.
//
// A refusal is checked here too, since the kernel reports none for a file that is not yet mapped.

import (
	"fmt"

	"sonde/usym/cfi"
	"sonde/usym/elffile"
)

// Breakpoint returns the address at which a uprobe can stand for one at the given address.
func Breakpoint(rules *cfi.Table, address uint64) (uint64, error) {
	p := processorOf(rules.File())
	if p.dividesAtomic(rules.File(), address) {
		return 0, fmt.Errorf("a breakpoint at %#x would keep an atomic operation from ever succeeding; try a later offset", address)
	}
	for at := address; ; {
		text, err := rules.File().ReadAddress(at, maxInstruction)
		if err != nil || p.bearsUprobe(text) {
			return at, err
		}
		in, ok := p.first(text, at)
		if at = in.next; !ok || !in.changesOnlyVectors || mayBeJumpedTo(rules, at) {
			return 0, fmt.Errorf("the kernel cannot probe the instruction at %#x; try a later offset", address)
		}
	}
}

func (p processor) dividesAtomic(f *elffile.File, address uint64) bool {
	const longest = 64
	from := address - min(longest, address)
	if section := f.CodeSection(address); section != nil {
		from = max(from, section.Addr)
	}
	before, _ := f.ReadAddress(from, address-from)
	after, _ := f.ReadAddress(address, longest)
	return p.isIndivisible(before, after)
}

// mayBeJumpedTo looks at the direct jumps of the address's own function.
func mayBeJumpedTo(rules *cfi.Table, address uint64) bool {
	function, ok := FunctionAt(rules, address)
	if !ok || function.Address == address {
		return true
	}
	text, err := rules.File().ReadAddress(function.Address, function.Size)
	for in := range processorOf(rules.File()).decode(text, function.Address) {
		if in.direct && in.target == address {
			return true
		}
	}
	return err != nil
}
