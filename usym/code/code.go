// Package code answers questions about a file that take reading its machine code.
//
// Its analyses see an instruction of any processor, which an instructionSet decodes.
package code

import (
	"debug/elf"
	"fmt"
	"slices"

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
	text, err := f.ReadAddress(start, offset+maxInstruction)
	if err != nil {
		return err
	}
	if offset >= uint64(len(text)) {
		return fmt.Errorf("offset %d is past the end of the code", offset)
	}
	at := uint64(0)
	for in := range processorOf(f).decode(text, 0) {
		if at == offset && in.isData {
			return fmt.Errorf("offset %d has data, and no instruction", offset)
		}
		if at == offset {
			break
		}
		if in.next > offset {
			return fmt.Errorf("offset %d is in the middle of an instruction: the nearest start at offsets %d and %d", offset, at, in.next)
		}
		at = in.next
	}
	if at < offset {
		return fmt.Errorf("offset %d cannot be checked: the instruction at offset %d is unknown", offset, at)
	}
	return nil
}

// Reaches reports whether an address is part of the code that starts at a label:
// whether no return or jump ends that code earlier with no branch past it.
func Reaches(f *elffile.File, label, address uint64) bool {
	const maxDistance = 64 << 10
	text, _ := f.ReadAddress(label, min(address-label, maxDistance)+maxInstruction)
	furthest := label
	for in := range processorOf(f).decode(text, label) {
		if in.op == opBranch {
			furthest = max(furthest, in.target)
		}
		if in.next > address {
			return true
		}
		if in.op.leaves() && furthest < in.next {
			break
		}
	}
	return false
}

// Implementations returns the addresses of the functions that an IFUNC's
// resolver chooses among: the code whose address it takes. Nothing is run.
func Implementations(f *elffile.File, resolver elffile.Symbol) []uint64 {
	text, _ := f.ReadAddress(resolver.Address, min(resolver.Size, maxResolver))
	stubs := NewStubs(f)
	var found []uint64
	for in := range stubs.decode(text, resolver.Address) {
		var taken uint64
		switch {
		case in.dataIsSource && in.op == opAddress:
			taken = in.data
		case in.dataIsSource:
			taken = stubs.through(in).Address
		case in.immediate && in.op == opMove && f.Type == elf.ET_EXEC:
			taken = uint64(in.constant)
		}
		if taken != 0 && f.IsCode(taken) && !slices.Contains(found, taken) {
			found = append(found, taken)
		}
	}
	return found
}
