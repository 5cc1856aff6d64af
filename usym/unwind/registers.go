package unwind

import "sonde/usym/arch"

// Registers is a thread's state, indexed by the DWARF numbers of its processor.
type Registers struct {
	Values [arch.MaxRegisters]uint64
	Known  uint64 // bit r is set if Values[r] is known
	// AfterCall says that the pc is a return address, as when a walk is resumed.
	AfterCall bool
	// SavedSP is the stack pointer that a runtime saved when the thread left another stack, or 0.
	SavedSP uint64
}

// RegistersOf returns a full set of registers.
func RegistersOf(values []uint64) (r Registers) {
	r.Known = 1<<copy(r.Values[:], values) - 1
	return r
}

// Set records a register's value.
func (r *Registers) Set(register arch.Register, value uint64) {
	r.Values[register] = value
	r.Known |= 1 << register
}

// Get returns a register's value.
func (r *Registers) Get(register arch.Register) (value uint64, known bool) {
	return r.Values[register], r.has(register)
}

// copyFrom is quicker than an assignment, as it leaves out the registers that the processor lacks.
func (r *Registers) copyFrom(other *Registers, layout *arch.Frames) {
	copy(r.Values[:layout.Registers], other.Values[:])
	r.Known = other.Known
}

func (r *Registers) has(register arch.Register) bool { return r.Known&(1<<register) != 0 }

func (r *Registers) forget(register arch.Register) { r.Known &^= 1 << register }

// PopFrame returns the caller of the frame that a frame pointer points to.
// Where the other registers were saved is not known.
func PopFrame(layout *arch.Frames, process Process, frame uint64) (caller Registers, outcome Outcome) {
	fp, hasFP := process.Word(frame + layout.Record.FP)
	pc, hasPC := process.Word(frame + layout.Record.PC)
	if !hasFP || !hasPC {
		return caller, Unreadable
	}
	caller.Set(layout.FP, fp)
	caller.Set(layout.PC, pc)
	caller.Set(layout.SP, frame+layout.Record.Size)
	return caller, Stepped
}
