package cfi

import (
	"bytes"
	"cmp"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
	"sonde/usym/elffile"
)

// x86Stubs are the sections that the linker makes. lld and static links leave
// the PLT without FDEs. .init and .fini never have any, nor a frame pointer,
// whatever the code beside them has.
type x86Stubs []x86StubSection

type x86StubSection struct {
	address, size uint64
	// pushed is how far into an entry the symbol's number has been pushed for
	// lazy binding. It is 0 if entries only jump.
	pushed byte
	// ordinary marks code that is not a PLT.
	ordinary bool
}

const (
	pltEntrySize = 16
	pushLength   = 6 // of the "push GOT+8(%rip)" that opens a lazy PLT's first entry
)

func (x86Processor) stubs(file *elffile.File) source {
	var found x86Stubs
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt", ".init", ".fini"} {
		section := file.Section(name)
		if section == nil {
			continue
		}
		code, _ := file.ReadAddress(section.Addr, 2*pltEntrySize)
		stub := x86StubSection{address: section.Addr, size: section.Size}
		jump := bytes.TrimPrefix(bytes.TrimPrefix(code, []byte(endbr)), []byte("\xf2")) // bnd
		lazy := len(code) == 2*pltEntrySize && bytes.HasPrefix(code, []byte("\xff\x35"))
		switch {
		case name == ".init" || name == ".fini":
			stub.ordinary = true
		case bytes.HasPrefix(jump, []byte("\xff\x25")):
		case lazy && bytes.HasPrefix(code[pltEntrySize:], []byte("\xff\x25")):
			stub.pushed = 11
		case lazy && bytes.HasPrefix(code[pltEntrySize:], []byte(endbr+"\x68")):
			stub.pushed = 9
		default:
			continue
		}
		found = append(found, stub)
	}
	if found == nil {
		return nil
	}
	slices.SortFunc(found, func(a, b x86StubSection) int { return cmp.Compare(a.address, b.address) })
	return found
}

func (s x86Stubs) count() int         { return len(s) }
func (s x86Stubs) start(i int) uint64 { return s[i].address }

func (s x86Stubs) describe(i int, p *pass) uint64 {
	stub, end := s[i], s[i].address+s[i].size
	if p.stop = min(p.stop, end); p.at >= end {
		return end
	}
	if stub.pushed == 0 {
		if p.rule = x86Frame(0); stub.ordinary {
			p.rule = Rule{Form: Gap}
		}
		p.emit(end)
		return end
	}
	if p.rule = x86Frame(1); !p.emit(stub.address + pushLength) {
		return end
	}
	if p.rule = x86Frame(2); !p.emit(stub.address + pltEntrySize) {
		return end
	}
	p.rule.CFA = CFA{Computed: true, Expression: p.rule.addExpression(pltExpression(stub.pushed))}
	p.emit(end)
	return end
}

// x86Frame returns the rule of code that has pushed some words since it was called.
func x86Frame(pushed int32) Rule {
	r := EntryRule(&arch.X86.Frames)
	r.CFA.Offset += pushed * x86.WordSize
	return r
}
