package cfi

import (
	"debug/elf"

	"sonde/usym/arch"
	"sonde/usym/arch/arm64"
	"sonde/usym/elffile"
)

// The instructions by which boundaries are known.
const (
	a64Syscall         = 0xd4000001 // svc #0
	a64ChooseSigreturn = 0xd2801168 // mov x8, #139
	a64ChooseClone     = 0xd2801b88 // mov x8, #220
	a64ChooseClone3    = 0xd2803668 // mov x8, #435
	a64ChooseExit      = 0xd2800ba8 // mov x8, #93
	a64TestResult      = 0xf100001f // cmp x0, #0
	a64SkipIfZero      = 0xb4000040 // cbz x0, .+8
	a64PopStart        = 0xa8c103e1 // ldp x1, x0, [sp], #16
	a64PassLink        = 0xaa1303e0 // mov x0, x19
	a64CallStart       = 0xd63f0280 // blr x20
	a64PassStack       = 0x910003e0 // mov x0, sp
	a64AddressFinish   = 0x10000061 // adr x1, .+12
	a64SaveLink        = 0xf9004c01 // str x1, [x0, #152]
	a64PassZero        = 0xd2800000 // mov x0, #0

	// These have a target in the other bits.
	a64Condition                     = 0xff00001f
	a64IfEqual, a64IfLess, a64IfLink = 0x54000000, 0x5400000b, 0xb5000000 // b.eq; b.lt; cbnz x0
)

func (arm64Processor) findBoundaries(code []byte, address uint64) (found []boundary) {
	const size = arm64.InstructionSize
	for at := int(-address % size); at < len(code); at += size {
		word := func(i int) arm64.Inst { return arm64.AtByte(code, at+i*size) }
		add := func(from, to int, rule func(*arch.Frames) Rule) {
			found = append(found, boundary{address + uint64(max(at+from, 0)), address + uint64(at+to), rule})
		}
		switch word(0) {
		case a64ChooseSigreturn:
			if word(1) == a64Syscall {
				add(-1, 2*size, signalRule)
			}
		case a64ChooseClone, a64ChooseClone3:
			switch {
			case word(1) != a64Syscall:
			case word(2) == a64TestResult && word(3).Is(a64Condition, a64IfEqual) && word(4).Is(a64Condition, a64IfLess) && word(5).Returns(): // glibc
				add(2*size, 4*size, afterCloneRule)
			case word(2) == a64SkipIfZero && word(3).Returns(): // musl
				add(2*size, 3*size, afterCloneRule)
			}
		case a64PopStart: // the new thread in musl's clone
			if word(1).Calls() && word(2) == a64ChooseExit {
				add(0, 4*size, OutermostRule)
			}
		case a64AddressFinish: // Boost.Context's make_fcontext, which has a context's function return to a call of _exit
			if word(1) == a64SaveLink && word(2).Returns() && word(3) == a64PassZero && word(4).Calls() {
				add(3*size-1, 5*size, OutermostRule)
			}
		case a64PassLink: // glibc's __startcontext, which goes on to setcontext just before it, or to exit
			const reach = 1 << 10
			back, _ := word(1).Distance()
			if (word(-1).IsHint() || word(-1) == a64CallStart) && word(1).Is(a64Condition, a64IfLink) && back < 0 && back > -reach && word(2).Jumps() {
				add(-size-1, 3*size, OutermostRule)
			}
		}
	}
	return found
}

func afterCloneRule(frames *arch.Frames) Rule {
	r := EntryRule(frames)
	r.Form = AfterClone
	return r
}

// entryPoint marks the straight run of code at the entry point as outermost.
func (arm64Processor) entryPoint(file *elffile.File) boundary {
	const maxLength, size = 256, arm64.InstructionSize
	code, _ := file.ReadAddress(file.Entry, maxLength)
	// A library's entry point may be just the start of its code.
	genuine := file.Type == elf.ET_EXEC || file.Interpreter() != ""
	end, limit := 0, len(code)
	for previous := arm64.Inst(0); end < limit && !previous.Jumps() && !previous.JumpsByRegister(); end += size {
		word := arm64.AtByte(code, end)
		if word.Traps() || previous.Calls() && word.IsHint() {
			break
		}
		distance, direct := word.Distance()
		if word.Returns() || direct && !word.Calls() && !genuine {
			return boundary{}
		}
		if word.Calls() && distance > 0 {
			limit = min(limit, end+distance)
		}
		if word.Calls() && previous.Calls() { // abort, in case the first returns
			limit = end
		}
		genuine, previous = genuine || word == a64PassStack, word
	}
	if !genuine || file.Entry == 0 {
		return boundary{}
	}
	return boundary{file.Entry, file.Entry + uint64(end), OutermostRule}
}
