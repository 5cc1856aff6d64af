package unwind

// Where code has no rules, rbp leads to its caller only if the code keeps a frame pointer. If not,
// rbp is still that of some caller, and following it would skip every frame up to there.

import (
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"sonde/usym/arch/x86"
	"sonde/usym/cfi"
)

// ownsFramePointer reports whether the stack or the bytes of the code show that rbp is the present frame's.
func (w *x86Walker) ownsFramePointer(code Code) bool {
	pc := w.registers.Values[x86.RIP]
	if code.Table == nil && slices.Contains(w.Framed, pc) {
		return true
	}
	owns := w.holdsNoCaller() || !w.frameMayBeUnset() && (w.looksFramed() || w.goesOnToUseFrame())
	if owns {
		w.reportFramePointer()
	}
	return owns
}

func (w *x86Walker) reportFramePointer() {
	if w.Learn != nil {
		w.Learn(Frame{w.registers.Values[x86.RIP], w.exact}, cfi.Compact(cfi.FramePointer))
	}
}

// holdsNoCaller reports whether nothing below rbp could be the return address of a skipped
// frame. The converse says little, since frames are strewn with those of earlier calls.
func (w *x86Walker) holdsNoCaller() bool {
	const maxFrame = 16 << 10
	pc, sp, rbp := w.registers.Values[x86.RIP], w.registers.Values[x86.RSP], w.registers.Values[x86.RBP]
	if rbp-sp > maxFrame {
		return false
	}
	for ; sp < rbp; sp += x86.WordSize {
		word, _ := w.process.Word(sp)
		// Interpreters push return addresses that follow no call, and adapters leave copies of them.
		if code := w.process.Locate(word - 1); code.Mapped && word != pc && (code.Table == nil || w.isReturnAddress(word)) {
			return false
		}
	}
	return true
}

// Evidence is what the code before the pc says of its frame.
type evidence uint8

const (
	unclear   evidence = iota
	setsUp             // a frame pointer is set, or used
	opensNone          // the function may have started, and rsp has not been lowered since
)

func (w *x86Walker) looksFramed() bool { return w.nearestEvidence(true) == setsUp }

// nearestEvidence searches the code backwards as the kernel's walker does. Uses of the frame pointer may be left aside.
func (w *x86Walker) nearestEvidence(uses bool) evidence {
	const reach, prologueReach = 32 << 10, 32
	pc := w.registers.Values[x86.RIP]
	var bytes uint32          // the lowest is the one at the address
	var opened, pushed uint64 // where rsp is lowered, and where a function may start
	for at := pc - 1; pc-at <= reach; at-- {
		code := w.code.read(w.process, at)
		if len(code) == 0 {
			return unclear
		}
		if bytes = bytes<<8 | uint32(code[0]); at%16 == 0 && pushesSaved(bytes) {
			pushed = at
		}
		switch start := bytes & 0xffffff; {
		case start == 0xe58948, start == 0xec8b48, uses && opened == 0 && bytes&0x87c7fdfb == 0x80458948:
			return setsUp
		case partsFunctions(bytes, pushed-at) && opened == 0:
			return opensNone
		case partsFunctions(bytes, pushed-at), at+prologueReach == opened:
			return unclear
		case opened == 0 && start&^0x200 == 0xec8148:
			opened = at
		}
	}
	return unclear
}

// goesOnToUseFrame reports whether the code that follows takes rbp for its frame, before it changes rbp or leaves.
func (w *x86Walker) goesOnToUseFrame() bool {
	const reach = 256
	pc := w.registers.Values[x86.RIP]
	for range reach {
		inst, ok := w.decode(pc)
		if slices.ContainsFunc(inst.Args[:], isLocal) || inst.Op == x86asm.LEAVE || inst.Args[0] == x86asm.RSP && inst.Args[1] == x86asm.RBP {
			return true
		}
		target, direct := x86.Target(&inst, pc)
		switch register, _, named := registerOf(inst.Args[0]); {
		case !ok, named && register == x86.RBP, inst.Op == x86asm.RET, inst.Op == x86asm.INT, inst.Op == x86asm.HLT, inst.Op == x86asm.JMP && !direct:
			return false
		// A short jump within the code is likelier than the long one that it passes over, which may leave the function.
		case inst.Op == x86asm.JMP, direct && inst.Op != x86asm.CALL && target-pc < 16:
			pc = target
		default:
			pc += uint64(inst.Len)
		}
	}
	return false
}

func isLocal(operand x86asm.Arg) bool {
	memory, _ := operand.(x86asm.Mem)
	return memory.Base == x86asm.RBP && memory.Index == 0 && int32(memory.Disp) < 0
}

// leaveUnopened steps out of code that has opened no frame, or has only just saved rbp, where reading
// it leads nowhere. Such are the stubs that a runtime passes through on its way to a function.
func (w *x86Walker) leaveUnopened() (caller Registers, ok bool) {
	caller, sp := w.registers, w.registers.Values[x86.RSP]
	pc, _ := w.process.Word(sp)
	if pc == w.registers.Values[x86.RBP] {
		sp += x86.WordSize
		pc, _ = w.process.Word(sp)
	}
	caller.Set(x86.RIP, pc)
	caller.Set(x86.RSP, sp+x86.WordSize)
	return caller, w.exact && w.isReturnAddress(pc) && w.nearestEvidence(false) == opensNone
}

// partsFunctions recognises an epilogue or padding. toPush is the distance to the next aligned push of a saved register.
func partsFunctions(bytes uint32, toPush uint64) bool {
	const nop, longNop, ret, leave, int3 = 0x90, 0x1f0f, 0xc3, 0xc9, 0xcc
	first, second := byte(bytes), byte(bytes>>8)
	returns := second|1 == ret && (first&0xf8 == 0x58 || first == leave)
	return returns || first == int3 && second == int3 || toPush == 1 && (first == nop || first == ret) || toPush <= 8 && uint16(bytes) == longNop
}

// pushesSaved reports whether code starts with a push of a register that a callee saves.
func pushesSaved(bytes uint32) bool {
	return byte(bytes) == 0x53 || byte(bytes) == 0x55 || bytes&0xfcff == 0x5441
}

// frameMayBeUnset reports whether the function seems to be in its prologue or
// epilogue, or to have none. Then rbp is its caller's, and would skip a frame.
func (w *x86Walker) frameMayBeUnset() bool {
	if !w.exact {
		return false
	}
	top, ok := w.process.Word(w.registers.Values[x86.RSP])
	return ok && (top == w.registers.Values[x86.RBP] || w.process.Locate(top-1).Mapped)
}
