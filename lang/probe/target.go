package probe

import "sonde/lang/types"

// Target is one place that an attach point expanded to.
type Target struct {
	// AttachPoint has no wildcard left, and its String is the value of the probe builtin.
	// For a uprobe or USDT, Address is set to the instruction's address in the ELF file.
	AttachPoint
	// Convention is that of a user probe's function.
	Convention Convention
	Breakpoint Breakpoint
	// Inlined numbers the inlined calls of a function from 1. Several may start at one address.
	Inlined int
	// Detail is the host's own, and comes back unread in the checked program.
	Detail any
}

// A Convention is the way in which a function takes its arguments and gives its result.
type Convention uint8

// The conventions.
const (
	C           Convention = iota
	GoRegisters            // what Go's compiler writes: its ABIInternal
	GoStack                // Go before 1.17, and since then its assembly and cgo's stubs: its ABI0
	GoUnknown              // Go whose table of functions cannot be read
)

// Signature is what a target passes to its block.
type Signature struct {
	// Args are the fields of args. They are also arg0, arg1... of a raw tracepoint and a USDT.
	// For an iterator they are the fields of ctx.
	Args []Arg
	// Result is fexit's retval; nil if the function returns nothing.
	Result *Arg
	// CallID is the stack pointer as it was on entry, for a place within a function. Only a Term that is AtEntry needs it.
	CallID Term
}

// Arg is one typed argument.
type Arg struct {
	Name string
	Type *types.Type
	Location
	// Err says why the argument cannot be read, which matters only to a script that names it.
	// For one that is InPieces, it says why the pieces lack whatever they do.
	Err error
}

// Storage is the way an argument is found.
type Storage uint8

// The ways, in terms of a Location's fields.
const (
	InContext  Storage = iota // at Offset in the program's context
	InSlot                    // in the 8 bytes at Offset of the context, read whole: fentry and raw tracepoints
	InDataLoc                 // a tracepoint's __data_loc at Offset; the value is the data's address
	InRegister                // in Register, shifted right by Offset bits
	InMemory                  // in user memory at Register + Index*Scale + Offset
	Immediate                 // Offset itself
	AtAddress                 // in user memory at Address
	InPieces                  // in Pieces, which may leave out some of it
)

// Location says where an argument is. Registers have the names that reg() takes.
type Location struct {
	Storage  Storage
	Offset   int64
	Register string // may be empty for InMemory
	Index    string // may be empty
	Scale    int
	// BaseInTask, if not 0, is the offset in task_struct of a pointer that InMemory adds to the address.
	BaseInTask int
	Address    Term
	Pieces     []Piece
}
