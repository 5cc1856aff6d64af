package cfi

import (
	"encoding/binary"

	"sonde/usym/arch"
	"sonde/usym/internal/wire"
)

// Rule says how to find the caller's registers from one place in the code.
// The CFA (canonical frame address) is the value that the stack pointer had
// before the call.
type Rule struct {
	Form Form
	state
	// Start and End are the file offsets of the stretch that has no rules.
	// They are set for Gap and Framed, where the stretch is known.
	Start, End uint64
	// Step is set for Custom.
	Step Step

	changed uint64
	// expressions holds the rule's DWARF expressions, each after its length.
	expressions []byte
}

// Form says what sort of frame a rule describes.
type Form uint8

// The forms of rule. The first two have no CFA and no columns.
const (
	Gap        Form = iota // code without rules
	Framed                 // code without rules that keeps frame pointers
	Called                 // an ordinary frame
	Trampoline             // where a signal handler returns to: the caller was interrupted, on any stack
	Injected               // a call that a runtime faked: the caller was interrupted
	Switched               // code that has moved to another stack, and whose CFA leads back
	Custom                 // a runtime's own step finds the caller, and says what the CFA and the columns mean
	AfterClone             // as Called, but outermost in the new thread, which has 0 in register 0
)

// state is one line of DWARF's table: what DW_CFA_remember_state saves.
type state struct {
	CFA CFA
	// Return says where the return address is. The pc has no other column.
	Return  Column
	Columns [arch.MaxRegisters]Column
}

// CFA is a register plus Offset, or else the value of an expression.
type CFA struct {
	Register   arch.Register
	Computed   bool
	Offset     int32
	Expression int32 // for Rule.Expression, if Computed
}

// Column says where the caller's value of a register is.
type Column struct {
	How     How
	Operand int32
}

// How says what a column's operand means.
type How uint8

// The register rules of DWARF.
const (
	Same         How = iota // unchanged; the stack pointer is the CFA
	Undefined               // lost
	AtOffset                // stored at the CFA plus the operand
	IsOffset                // the CFA plus the operand
	InRegister              // in the register that the operand names
	AtExpression            // stored at the address that an expression gives
	IsExpression            // the value of an expression
)

// HasRules reports whether the CFA and the columns mean anything.
func (r *Rule) HasRules() bool { return r.Form > Framed }

// IsOutermost reports whether the frame has no caller.
func (r *Rule) IsOutermost() bool { return r.HasRules() && r.Return.How == Undefined }

// Changed has a bit for each register whose column is not Same, in a rule that a table gave.
func (r *Rule) Changed() uint64 { return r.changed }

// NoteChanges makes Changed hold for a rule that has been built by hand.
func (r *Rule) NoteChanges() {
	r.changed = 0
	for register, column := range r.Columns {
		if column.How != Same {
			r.changed |= 1 << register
		}
	}
}

// Expression returns the DWARF expression that a CFA or column refers to.
func (r *Rule) Expression(operand int32) []byte {
	d := wire.Decoder{Data: r.expressions[operand:]}
	return d.Block()
}

// addExpression stores a copy of an expression and returns its operand.
func (r *Rule) addExpression(code []byte) int32 {
	operand := len(r.expressions)
	r.expressions = append(binary.AppendUvarint(r.expressions, uint64(len(code))), code...)
	return int32(operand)
}

// EntryRule returns the rule at a function's first instruction.
func EntryRule(frames *arch.Frames) Rule {
	r := Rule{Form: Called}
	r.CFA = CFA{Register: frames.SP, Offset: frames.Pushed()}
	r.Return = entryReturn(frames)
	return r
}

// entryReturn says where a call leaves the return address.
func entryReturn(frames *arch.Frames) Column {
	if frames.Link != arch.NoRegister {
		return Column{InRegister, int32(frames.Link)}
	}
	return Column{AtOffset, -frames.Pushed()}
}

// OutermostRule returns the rule of a frame that has no caller.
func OutermostRule(frames *arch.Frames) Rule {
	r := EntryRule(frames)
	r.Return = Column{How: Undefined}
	return r
}

// signalRule returns the rule of the code that a signal handler returns to.
func signalRule(frames *arch.Frames) Rule {
	r := Rule{Form: Trampoline}
	r.CFA = CFA{Register: frames.SP}
	for register, offset := range frames.SignalContext {
		r.Columns[register] = Column{AtOffset, offset}
	}
	r.Return, r.Columns[frames.PC] = r.Columns[frames.PC], Column{}
	return r
}
