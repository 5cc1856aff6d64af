package lower

// Limits says how much of the stack a program may use, and what it gives up for that. What it needs is known only once it is compiled,
// so the compiler tries again with tighter limits until the program fits.
type Limits struct {
	Claim Claim
	// ObjectBytes is how much of the main function's frame may hold variables and temporaries.
	ObjectBytes int
	Flattening  Flattening
	// WithContext has the numbers of the machines that cannot be global functions.
	WithContext []int
}

// A Claim says when a program takes a slot of scratch memory.
type Claim int

// The claims, from the cheapest.
const (
	Never Claim = iota
	AfterPredicate
	AtEntry
)

// A Flattening is a way to shorten chains of calls. Each includes those before it.
type Flattening int

// The ways, from the one that gives up least.
const (
	NoFlattening Flattening = iota
	// StacksAhead walks a stack before the loop or the part that names it, even if that then has no use for it.
	StacksAhead
	// NoSharedCode repeats the code of map operations in every function but the main one.
	NoSharedCode
	// FewerLevels takes one from the driver of each loop, which then stops after fewer turns.
	FewerLevels
	// MapsInMachines makes an inner loop over a map part of a machine, at the square of its cost.
	MapsInMachines
	// OneLevel leaves each driver only that.
	OneLevel
	MaxFlattening = OneLevel
)
