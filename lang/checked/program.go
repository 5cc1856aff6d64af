// Package checked is the checker's result, and the one input of code generation.
//
// It is a small typed tree. Macros, comptime, sizeof, parameters, unroll, C
// declarations and older spellings are gone, constants are folded, and every
// conversion is a node. Most of the standard library is spelt out in terms of
// other nodes; what remains is listed under Intrinsic. A node may have several
// parents, and is evaluated once for each.
package checked

import (
	"slices"

	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// Program is one checked unit: a script, or one entry at the prompt.
type Program struct {
	Config *config.Config
	Probes []*Probe // in the order written
	// Maps and Texts start with those of earlier units, unchanged.
	Maps  []*Map
	Texts []string // what Timestamp and CgroupPath values refer to by index

	Options  []Option
	Warnings diag.List

	// Dormant is set if a block has no target, and may get some in a file that is loaded later.
	Dormant bool
	Awaited []Awaited
}

// Awaited is a user probe that has no target yet, and is no mistake if its file comes.
type Awaited struct {
	// Missing is the error if it does not.
	Missing *diag.Diagnostic
	// MetBy holds the attach points whose targets would do.
	MetBy diag.Span
}

// IsMetIn reports whether a later program has such a target.
func (a Awaited) IsMetIn(later *Program) bool {
	within := func(t probe.Target) bool {
		return t.Span.File == a.MetBy.File && a.MetBy.Start <= t.Span.Start && t.Span.End <= a.MetBy.End
	}
	return slices.ContainsFunc(later.Probes, func(p *Probe) bool { return slices.ContainsFunc(p.Targets, within) })
}

// Probe is a block, checked for targets of one kind that have the same
// arguments. A block with differing targets gives several.
type Probe struct {
	Span    diag.Span
	Kind    probe.Kind
	Targets []probe.Target
	Vars    []*Var
	Body    []Stmt // the predicate is an If around the rest
	// ArgsRead has the names of the arguments that it reads one by one.
	ArgsRead []string
	// Entries are at the entry of the one function that the Targets are in, if the Body may have an AtEntry.
	Entries []probe.Target
	// CallID, unless nil, stands in for the intrinsic, which holds only at a function's entry and return.
	CallID Expr
}

// Var is a variable of one Probe. It is assigned before it is read.
type Var struct {
	Name      string // with its $; not unique, and empty if the checker made it
	Type      *types.Type
	Addressed bool // whether an Address node refers to it
}

// Map is a map, with its final types.
type Map struct {
	Name  string // with its @
	Span  diag.Span
	Key   *types.Type // nil if it has no keys; a tuple if it has several
	Value *types.Type
	// KeyNames has a word for each key, such as comm, from the first place that gives them. One may be empty.
	KeyNames []string

	// ReadBack is whether the script reads it in the kernel, or removes single keys.
	// print, clear, zero, and a MapAdd whose value is discarded do not count.
	ReadBack bool
	Assigned bool // whether a MapSet writes it
	Cleared  bool // whether clear or zero is called on it
	Zeroed   bool // whether zero is
	Awaited  bool // whether a dormant block uses it
	Printed  bool // whether print is called on it
	// Subtracts is whether it is a sum to which a negative constant is added.
	Subtracts bool

	Storage    Storage // empty unless declared with let
	MaxEntries int     // as declared, else max_map_keys
}

// Storage is the kind of kernel map that a declaration asks for.
type Storage string

// The kinds, spelt as in a script.
const (
	Hash          Storage = "hash"
	LRUHash       Storage = "lruhash"
	PerCPUHash    Storage = "percpuhash"
	PerCPULRUHash Storage = "percpulruhash"
)

// Option is a named parameter that the script reads with getopt.
type Option struct {
	Name, Description string
	Default           any // a bool, an int64, a uint64 or a string
}
