package cfi

import (
	"bytes"
	"cmp"
	"slices"

	"sonde/usym/elffile"
)

// framePrologue is "push %rbp; mov %rsp,%rbp".
const framePrologue = "\x55\x48\x89\xe5"

// gapRule returns the rule for code that no source covers, between two file
// offsets. Following rbp through code that does not keep it would skip
// callers, so that is advised only where the code is seen to set up frames.
func (t *Table) gapRule(start, end uint64) Rule {
	const (
		minSize       = 256
		sampleSize    = 32 << 10
		bytesPerFrame = 2 << 10
		minFrames     = 3
	)
	rule := Rule{Form: Gap, Start: start, End: end}
	if end-start >= minSize {
		sample, _ := t.file.Read(start, min(end-start, sampleSize))
		if bytes.Count(sample, []byte(framePrologue)) >= max(minFrames, len(sample)/bytesPerFrame) {
			rule.Form = Framed
		}
	}
	return rule
}

// stubs are the sections that the linker makes. lld and static links leave
// the PLT without FDEs. .init and .fini never have any, nor a frame pointer,
// whatever the code beside them has.
type stubs []stubSection

type stubSection struct {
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

func openStubs(file *elffile.File) source {
	var found stubs
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt", ".init", ".fini"} {
		section := file.Section(name)
		if section == nil {
			continue
		}
		code, _ := file.ReadAddress(section.Addr, 2*pltEntrySize)
		stub := stubSection{address: section.Addr, size: section.Size}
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
	slices.SortFunc(found, func(a, b stubSection) int { return cmp.Compare(a.address, b.address) })
	return found
}

func (s stubs) count() int         { return len(s) }
func (s stubs) start(i int) uint64 { return s[i].address }

func (s stubs) describe(i int, p *pass) uint64 {
	stub, end := s[i], s[i].address+s[i].size
	p.stop = min(p.stop, end)
	if stub.pushed == 0 {
		if p.rule = frameOf(WordSize); stub.ordinary {
			p.rule = Rule{Form: Gap}
		}
		p.hold(end)
		return end
	}
	if p.rule = frameOf(2 * WordSize); !p.hold(stub.address + pushLength) {
		return end
	}
	if p.rule = frameOf(3 * WordSize); !p.hold(stub.address + pltEntrySize) {
		return end
	}
	p.rule.CFA = CFA{Computed: true, Expression: p.rule.addExpression(pltExpression(stub.pushed))}
	p.hold(end)
	return end
}
