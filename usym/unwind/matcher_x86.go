package unwind

// PCRE2 compiles a pattern to one function, which is often too long to read to its end.
// bpf/walker/c/x86/matchers.h describes its shape, and has a snapshot hold the page on which it starts.

import (
	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch"
	"sonde/usym/arch/x86"
)

const (
	matcherPushes      = 0x55_5541_5641_5741_53 // rbx, r15, r14, r13 and rbp
	matcherPops        = 0x5b_5f41_5e41_5d41_5d
	markedMatcherStart = 0x41_5741_53_fa1e0ff3 // endbr64 comes first
)

// leaveMatcher returns the caller's registers, if the walker is in a matcher and short of its epilogue.
func (w *x86Walker) leaveMatcher() (caller Registers, ok bool) {
	pc := w.registers.Values[x86.RIP]
	entry, found := w.findMatcher(Frame{pc, w.exact}.Place())
	if !found || w.isInMatcherEpilogue(pc) {
		return caller, false
	}
	p := path{process: w.process, symbolic: true}
	for register := range arch.Register(x86.NumRegisters) {
		p.Set(register, entryValue(register))
	}
	const longestPrologue = 24
	for at := entry; at != pc; {
		inst, ok := w.decode(at)
		if !ok || at-entry >= longestPrologue {
			return caller, false
		}
		if p.execute(&inst); inst.Op == x86asm.SUB {
			break
		}
		at += uint64(inst.Len)
	}
	frame := prologueOf(&p)
	if pc-entry >= longestPrologue {
		// The stack is aligned, except while it holds a subroutine's return address.
		frame.depth += uint32(w.registers.Values[x86.RSP] % x86.StackAlignment)
	}
	return w.undo(frame)
}

// findMatcher returns the start of the one that holds an address.
func (w *x86Walker) findMatcher(address uint64) (entry uint64, found bool) {
	const reach, page, headerBytes = 1 << 20, 4096, 16
	for at := address &^ (x86.WordSize - 1); address-at < reach; at -= x86.WordSize {
		switch word, copied := w.process.Word(at); {
		case !copied:
			if code := w.process.Locate(at); !code.Mapped || code.Table != nil {
				return 0, false
			}
			at &^= page - 1
		case word == matcherPushes, word == markedMatcherStart:
			size, _ := w.process.Word(at - headerBytes)
			return at, address-(at-headerBytes) < size
		}
	}
	return 0, false
}

func (w *x86Walker) isInMatcherEpilogue(pc uint64) bool {
	for back := range uint64(x86.WordSize + 1) {
		if word, _ := w.process.Word(pc - back); word == matcherPops {
			return true
		}
	}
	return false
}
