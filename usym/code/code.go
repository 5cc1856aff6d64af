// Package code answers questions about a file that take reading its machine code.
package code

import (
	"debug/elf"
	"fmt"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

const (
	maxFunction = 16 << 20
	maxResolver = 4096
)

// CheckBoundary returns an error unless an instruction starts at an offset from
// the start of a function. A breakpoint anywhere else would corrupt the program.
func CheckBoundary(f *elffile.File, start, offset uint64) error {
	if offset > maxFunction {
		return fmt.Errorf("offset %d is too far into the function to be checked", offset)
	}
	text, err := f.ReadAddress(start, offset+x86.MaxLen)
	if err != nil {
		return err
	}
	if offset >= uint64(len(text)) {
		return fmt.Errorf("offset %d is past the end of the code", offset)
	}
	for at := uint64(0); at < offset; {
		inst, ok := x86.Decode(text[at:])
		if !ok {
			return fmt.Errorf("offset %d cannot be checked: the instruction at offset %d is unknown", offset, at)
		}
		next := at + uint64(inst.Len)
		if next > offset {
			return fmt.Errorf("offset %d is in the middle of an instruction: the nearest start at offsets %d and %d", offset, at, next)
		}
		at = next
	}
	return nil
}

// Reaches reports whether an address is part of the code that starts at a label:
// whether no return or jump ends that code earlier with no branch past it.
func Reaches(f *elffile.File, label, address uint64) bool {
	const maxDistance = 64 << 10
	text, _ := f.ReadAddress(label, min(address-label, maxDistance)+x86.MaxLen)
	for at, furthest := label, label; ; {
		inst, ok := x86.Decode(text)
		if !ok {
			return false
		}
		if target, direct := x86.Target(&inst, at); direct && inst.Op != x86asm.CALL && inst.Op != x86asm.JMP {
			furthest = max(furthest, target)
		}
		if text, at = text[inst.Len:], at+uint64(inst.Len); at > address {
			return true
		}
		if (inst.Op == x86asm.RET || inst.Op == x86asm.JMP) && furthest < at {
			return false
		}
	}
}

// Implementations returns the addresses of the functions that an IFUNC's
// resolver chooses among: the code whose address it takes. Nothing is run.
func Implementations(f *elffile.File, resolver elffile.Symbol) []uint64 {
	text, _ := f.ReadAddress(resolver.Address, min(resolver.Size, maxResolver))
	stubs := NewStubs(f)
	var found []uint64
	for next := resolver.Address; len(text) > 0; {
		inst, ok := x86.Decode(text)
		if !ok {
			break
		}
		text, next = text[inst.Len:], next+uint64(inst.Len)
		var taken uint64
		switch source := inst.Args[1].(type) {
		case x86asm.Mem:
			if source.Base != x86asm.RIP {
				continue
			}
			// x86asm does not extend the sign of a displacement.
			if taken = next + uint64(int32(source.Disp)); inst.Op != x86asm.LEA {
				target, _ := stubs.slots().target(taken)
				taken = target.Address
			}
		case x86asm.Imm:
			if inst.Op == x86asm.MOV && f.Type == elf.ET_EXEC {
				taken = uint64(source)
			}
		}
		if taken != 0 && f.IsCode(taken) && !slices.Contains(found, taken) {
			found = append(found, taken)
		}
	}
	return found
}
