package unwind

import (
	"sonde/usym/arch"
	"sonde/usym/cfi"
)

// A processor does for one walker all that takes reading instructions.
type processor interface {
	// followsCall reports whether a call instruction ends at an address.
	followsCall(address uint64) bool
	// startsStack reports whether the caller that a rule gives is none, since the walker's frame was entered by a return.
	startsStack(caller *Registers) bool
	// stepWithoutRules moves the walker to the caller of code in a gap.
	stepWithoutRules(code Code, g gap) Outcome
	// leaveWildCall does so from a pc at which there is no code, and reports whether it could.
	leaveWildCall() bool
	// runForward follows the code from the walker's place to a return. It gives the caller's registers, or Whole, or NoRules.
	runForward(g gap) (Registers, Outcome)
	// infer is Infer.
	infer(table *cfi.Table, rows []cfi.Row) []cfi.Row
}

var processors = map[*arch.Arch]func(*Walker) processor{arch.X86: newX86Walker, arch.ARM64: newARM64Walker}

// gap is a stretch of a process's code that has no rules.
type gap struct {
	start, end uint64
	framed     bool // the code keeps frame pointers
}

func gapAround(address uint64, code Code, rule *cfi.Rule) gap {
	g := gap{start: address, end: address + 1, framed: rule.Form == cfi.Framed}
	if code.Table == nil {
		const reach = 16 << 10 // more than a snapshot holds
		g.start, g.end = address-min(address, reach), address+reach
	} else if rule.End > rule.Start {
		g.start, g.end = address-code.Offset+rule.Start, address-code.Offset+rule.End
	}
	return g
}

func (g gap) holds(address uint64) bool { return address >= g.start && address < g.end }
