package cfi

import (
	"cmp"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/elffile"
)

type arm64Processor struct{}

// countFramePrologues counts none. A frame record does not say where its frame ends, so it is the last resort in any code.
func (arm64Processor) countFramePrologues([]byte) int { return 0 }

// mend counts the two words that the PLT has pushed into the frame of glibc's lazy binding, whose rules leave them to the caller.
func (arm64Processor) mend(r *Rule) {
	if !leavesOutPLT(r) {
		return
	}
	const pushed = 2 * arm64.WordSize
	r.CFA.Offset += pushed
	r.Return.Operand -= pushed
	for i, column := range r.Columns {
		if column.How == AtOffset {
			r.Columns[i].Operand -= pushed
		}
	}
}

func leavesOutPLT(r *Rule) bool {
	return r.Return == Column{AtOffset, arm64.WordSize} && r.Form == Called && r.CFA.Register == arm64.SP && r.Columns[arm64.SP].How == Same
}

// arm64Stubs are the PLT sections, which no linker gives rules. Their entries only jump.
type arm64Stubs []arm64StubSection

type arm64StubSection struct {
	address, size uint64
	// pushed is the address after the instruction with which the first entry saves x16 and
	// the link register for lazy binding, or 0.
	pushed uint64
}

func (arm64Processor) stubs(file *elffile.File) source {
	const push = 0xa9bf7bf0 // stp x16, x30, [sp, #-16]!
	var found arm64Stubs
	for _, name := range []string{".plt", ".iplt"} {
		section := file.Section(name)
		if section == nil {
			continue
		}
		stub := arm64StubSection{address: section.Addr, size: section.Size}
		code, _ := file.ReadAddress(section.Addr, 2*arm64.InstructionSize)
		for at := 0; at < len(code); at += arm64.InstructionSize { // A landing pad may come first.
			if arm64.AtByte(code, at) == push {
				stub.pushed = section.Addr + uint64(at) + arm64.InstructionSize
			}
		}
		found = append(found, stub)
	}
	if found == nil {
		return nil
	}
	slices.SortFunc(found, func(a, b arm64StubSection) int { return cmp.Compare(a.address, b.address) })
	return found
}

func (s arm64Stubs) count() int         { return len(s) }
func (s arm64Stubs) start(i int) uint64 { return s[i].address }

func (s arm64Stubs) describe(i int, p *pass) uint64 {
	const firstEntrySize = 32
	stub, end := s[i], s[i].address+s[i].size
	if p.stop = min(p.stop, end); p.at >= end {
		return end
	}
	if stub.pushed != 0 {
		if p.rule = EntryRule(&arch.ARM64.Frames); !p.emit(stub.pushed) {
			return end
		}
		p.rule.CFA.Offset, p.rule.Return = 2*arm64.WordSize, Column{AtOffset, -arm64.WordSize}
		if !p.emit(stub.address + firstEntrySize) {
			return end
		}
	}
	p.rule = EntryRule(&arch.ARM64.Frames)
	p.emit(end)
	return end
}
