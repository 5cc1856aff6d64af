package cfi

// Row holds from its file offset up to the next row's.
type Row struct {
	Offset uint32
	Rule   Compact
}

// Compact is a rule as the kernel's walker reads it: the kind in bits 0-3,
// B in bits 4-11 and N in bits 12-31. In the kinds that belong to a runtime,
// N has only bits 12-27, and bits 28-31 hold the runtime's number.
//
// N and B count words. Unless the kind says otherwise, the caller's frame
// pointer is saved B below the CFA, or unchanged if B is 0. Where the return
// address is depends on the processor, whose compact method has the details.
type Compact uint32

// Kind says how a compact rule finds the caller's frame.
type Kind uint8

// The kinds of compact rule.
const (
	Ask           Kind = iota // only the user-space walker can tell
	SP                        // the CFA is N above the stack pointer
	BP                        // the CFA is N above the frame pointer
	Outermost                 // there is no caller: the walk is whole
	PLT                       // the CFA depends on the place in a lazy PLT's entry
	Signal                    // the kernel's context for a signal is on the stack
	Realigned                 // the CFA is stored N below the frame pointer, which points to the caller's
	FramePointer              // no rules: try the frame pointer, and check the result
	Switch                    // as BP, but the CFA may lie on another stack
	Runtime                   // the file's runtime finds the caller; B and N are its own
	Popped                    // only for the innermost frame: as SP, but B names a register that has the return address, as in vfork
	Cloned                    // only for the innermost frame, just after clone: outermost in the new thread, and else as on entry
	Owned                     // a runtime's code with frames of its own, which only its step can list
	InterpreterSP             // as SP, once a runtime has added the frames that this one interprets
	InterpreterBP             // as BP, likewise
)

// ofRuntime reports whether rules of the kind hold a runtime's number.
func (k Kind) ofRuntime() bool {
	return k == Runtime || k == Owned || k == InterpreterSP || k == InterpreterBP
}

const (
	shiftB, maxB = 4, 1<<8 - 1
	shiftN, maxN = 12, 1<<20 - 1

	shiftRuntime, maxRuntimeN = 28, 1<<16 - 1
)

// Pack builds a compact rule, or Ask if n or b is out of range.
func Pack(kind Kind, n, b int64) Compact {
	if n < 0 || n > maxN || b < 0 || b > maxB || kind.ofRuntime() && n > maxRuntimeN {
		return Compact(Ask)
	}
	return Compact(kind) | Compact(b)<<shiftB | Compact(n)<<shiftN
}

// Kind returns the rule's kind.
func (c Compact) Kind() Kind { return Kind(c & (1<<shiftB - 1)) }

// SameCFA reports whether two rules differ at most in where the frame pointer is saved.
func (c Compact) SameCFA(other Compact) bool { return (c^other)&^(maxB<<shiftB) == 0 }

func (c Compact) b() int64 { return int64(c >> shiftB & maxB) }
func (c Compact) n() int64 { return int64(c >> shiftN) }

// slots converts bytes to words, or to a number that Pack refuses.
func slots(size int64) int64 {
	const wordSize = 8
	if size%wordSize != 0 {
		return -1
	}
	return size / wordSize
}
