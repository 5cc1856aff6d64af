package probe

// A Breakpoint says where a user probe is really set, and what it does there. The zero value is
// the kernel's own uprobe or uretprobe, at the target's Address.
//
// The kernel's uretprobe can harm a program, so a uretprobe is usually a target for each of the
// function's exits. Where an exit is a tail call, the return comes later, and is caught in the
// callee or back in the caller. Only the calls that went that way must count there, so each
// is tracked, from the jump to the return.
type Breakpoint struct {
	Role Role
	// Shift is its distance from the target's Address, unless it lies elsewhere.
	Shift int64
	// Group, if not 0, is the number that the breakpoints which track one function's calls share.
	Group uint32
	// ConfirmsJump is set at the start of a callee, where a tracked call either goes on or turns out to have been abandoned.
	ConfirmsJump bool
	// Condition is that of the jump which it is on.
	Condition Condition
	// Added corrects the registers, by their indexes in pt_regs, if it is set on another instruction than the one that it stands for.
	Added [MovedRegisters]int32
	// FromFrame has the stack pointer's correction start from the frame pointer.
	FromFrame bool
	// NeedsEntry is set at an exit that counts only if the call has passed a breakpoint that Enters.
	NeedsEntry bool
	// Waits is set if it may sleep, as one that TracksToCaller does until sonde has probed the caller.
	Waits bool
	// FaultsIn is set if it Waits for the pages that the block is about to read, and does nothing else.
	FaultsIn bool
	// Extra is set in all but the first of the targets that make up one probe.
	Extra bool
}

// MovedRegisters is how many x86-64 has, the one processor on which breakpoints are moved.
const MovedRegisters = 21

// A Condition says when a jump is taken. The zero value is for always.
type Condition struct {
	// Code is the processor's own.
	Code uint8
	// Register is the one that is tested, by its name in pt_regs. It is empty for the flags.
	Register string
}

// A Role is what a breakpoint does.
type Role uint8

// The roles.
const (
	Usual          Role = iota // it runs the block, unless the call is tracked, which shows that a loop has jumped there
	AtReturn                   // it runs the block as if its return instruction had been executed; with a Group, only for a tracked call
	AtCaller                   // it runs the block just after a call, if that was tracked
	Enters                     // it notes that a call has begun while the probes were live
	TracksToCallee             // it starts to track a call, which will return from a callee
	AtNextTailCall             // it goes on tracking a call, at a callee's own tail call
	TracksToCaller             // it starts to track a call, whose return will be caught in the caller
	AtCall                     // it notes that the call which is about to be made will return to a breakpoint
	JumpsPastCall              // it forgets an abandoned call, at a jump to where a call returns
	Idle
)

// RunsBlock reports whether the script's code runs there.
func (b Breakpoint) RunsBlock() bool { return b.Role <= AtCaller }

// LiesElsewhere reports whether it may be in another function than the probed one.
func (b Breakpoint) LiesElsewhere() bool {
	return b.Group != 0 && b.Role != Usual && b.Role != TracksToCallee && b.Role != TracksToCaller
}

// InCaller reports whether it is in the function's caller, where the return address is not on the stack.
func (b Breakpoint) InCaller() bool {
	return b.Role == AtCaller || b.Role == AtCall || b.Role == JumpsPastCall
}

// A RegisterUse is what some blocks read of the registers.
type RegisterUse struct {
	// Offsets are in pt_regs.
	Offsets map[int]bool
	// All is set if they must run at their very places: they have the context's address, or write the program's memory. Stack is set if they walk the user stack.
	All, Stack bool
}
