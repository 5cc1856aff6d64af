package arch

// Calls says how a processor's functions take their arguments.
type Calls struct {
	// Names has the name in the kernel's pt_regs of each general register. A probe is given no others.
	Names []string
	// The vector registers have consecutive numbers.
	FirstVector Register
	NumVectors  int

	// C is the platform's convention, and Go the one that Go's compiler uses.
	C, Go Convention
	// Preserved has the registers that, in C, belong to the caller until a function has saved them.
	Preserved []Register
	// BasePointer is how LLVM reaches an aligned frame whose stack pointer moves.
	BasePointer Register
	// Goroutine has the running g in Go's convention.
	Goroutine Register
}

// A Convention has the places that arguments may take, in the order in which they are handed out.
type Convention struct {
	Integers []Register
	Vectors  int
	// FirstOnStack is the offset of the first argument on the stack, from the stack pointer on entry.
	FirstOnStack int
}
