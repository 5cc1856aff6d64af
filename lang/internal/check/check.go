// Package check turns syntax into a checked program.
//
// One walk does everything: it expands macros, folds constants, checks types
// and builds the checked tree. The types of variables and maps are inferred from
// all their assignments, so a walk may learn that a type it has already used is
// too narrow. The walk is then repeated, and only the last one's tree and
// diagnostics are kept. Types only widen, so this converges; most scripts take one
// to three walks.
//
// A mistake yields an invalid expression, which silences whatever uses it.
package check

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/types"
)

// The limits of one unit.
const (
	MaxImportDepth = 64
	MaxMacroDepth  = 256
	MaxNodes       = 600_000 // expressions and statements, after macros and unroll have multiplied them
	MaxMaps        = 1024
	MaxOptions     = 1024 // read by getopt
	MaxUnroll      = 100
	MaxWalks       = 64

	maxDepth       = 4 * syntax.MaxOperators // of the walk, which macros make deeper than the text
	maxSteps       = 2 * MaxNodes            // over all walks
	maxDiagnostics = 50
	bytesPerNode   = 64      // of a string constant
	maxTargets     = 1 << 16 // that wildcards may expand to, unless max_probes is higher
)

type checker struct {
	*Scope  // this unit's own copy
	options Options

	parsed  syntax.Tally
	defines map[string]define
	// withViews remembers hasViews.
	withViews map[*types.Type]bool
	blocks    []*block
	found     diag.List // by the declarations, and then by the present walk
	lacking   bool      // declarations could not be read, so that any name may seem unknown
	partial   bool      // blocks may have been left out, so that maps may seem unassigned
	// assuming is set once the blocks that are left out may make up the types that they cannot know.
	assuming bool
	// late is set if the blocks are an earlier unit's, and awaitedProbes has those that may get targets then.
	late          bool
	awaitedProbes []checked.Awaited
	steps         int

	walk
}

// walk is the state that each walk starts afresh.
type walk struct {
	stale   *diag.Span // where a type changed after this walk had used it
	untyped []*slot    // read before any assignment gave them a type
	awaited []*slot    // of each read of a map that has no type yet
	nodes   int
	depth   int
	named   []checked.Option

	*env          // the names in sight
	group  *group // the targets that the present block is checked for
	vars   []*checked.Var
	loops  int
	unused int // how many sizeofs and branches that cannot run are around
	muted  int // how many such branches
	// leftOut is set in a block that has no target.
	leftOut bool
	// dormant is set if it may get some later.
	dormant bool
}

// overLimit is a panic that ends the check at once.
type overLimit struct{ *diag.Diagnostic }

func recoverLimit(failure *diag.List) {
	if r := recover(); r != nil {
		limit, ok := r.(overLimit)
		if !ok {
			panic(r)
		}
		*failure = diag.List{limit.Diagnostic}
	}
}

// Unit checks one file against the declarations of earlier units, which may be nil.
func Unit(file *diag.File, earlier *Scope, options Options) (program *checked.Program, scope *Scope, failure diag.List) {
	c := &checker{Scope: earlier.extend(), options: options, defines: map[string]define{}, withViews: map[*types.Type]bool{}}
	defer recoverLimit(&failure)
	c.declare(file, earlier == nil)
	if c.lacking {
		return nil, nil, c.found
	}
	c.partial = c.failed()
	c.keepForLate()
	c.expandBlocks()
	probes := c.walkToFixpoint()
	maps := c.finishMaps()
	c.rejectUnknownOptions()
	if c.failed() {
		return nil, nil, c.found
	}
	c.recordBlocks()
	return &checked.Program{
		Config: c.config, Probes: probes, Maps: maps, Texts: c.texts, Options: c.named, Warnings: c.found,
		Awaited: c.awaitedProbes, Dormant: slices.ContainsFunc(c.blocks, c.isDormant),
	}, c.Scope, nil
}

// walkToFixpoint walks the blocks until no type changes.
func (c *checker) walkToFixpoint() []*checked.Probe {
	declared, inProbeNames, failed := len(c.found), slices.Clip(c.named), c.failed()
	for walks := 1; ; walks++ {
		c.walk, c.found = walk{named: inProbeNames}, c.found[:declared]
		c.resetMaps()
		var probes []*checked.Probe
		for _, b := range c.blocks {
			probes = append(probes, c.checkBlock(b)...)
		}
		if c.stale == nil && !failed {
			c.startAssuming()
		}
		if c.stale == nil {
			c.assumeIntegers()
		}
		if c.stale == nil {
			return probes
		}
		if walks == MaxWalks || c.steps > maxSteps {
			panic(overLimit{diag.Errorf(*c.stale, "The type of this does not settle within the limit of %d passes", MaxWalks).Hintf("declare it with let, or cast what is assigned")})
		}
	}
}

// spend counts n nodes against the limit.
func (c *checker) spend(n int, at diag.Span) {
	c.steps += n
	if c.nodes += n; c.nodes > MaxNodes {
		panic(overLimit{diag.Errorf(at, "The script expands to more than the limit of %d expressions", MaxNodes)})
	}
}

func (c *checker) failed() bool {
	return slices.ContainsFunc(c.found, func(d *diag.Diagnostic) bool { return d.Severity == diag.Error })
}

// report keeps d, unless it repeats what another target or expansion gave.
func (c *checker) report(d *diag.Diagnostic) *diag.Diagnostic {
	if c.muted > 0 {
		return d
	}
	count := 0
	for _, old := range c.found {
		if old.Span.File == d.Span.File && old.Span.Start == d.Span.Start && old.Message == d.Message {
			return d
		}
		if old.Severity == d.Severity {
			count++
		}
	}
	if count < maxDiagnostics {
		c.found = append(c.found, d)
	}
	return d
}

// kept reports whether d was shown, and so is worth the search for a hint.
func (c *checker) kept(d *diag.Diagnostic) bool {
	return len(c.found) > 0 && c.found[len(c.found)-1] == d
}

func (c *checker) errorf(at diag.Span, format string, args ...any) *diag.Diagnostic {
	return c.report(diag.Errorf(at, format, args...))
}

func (c *checker) warnf(at diag.Span, format string, args ...any) {
	c.report(diag.Warnf(at, format, args...))
}

// wrong reports an error, and returns the invalid expression.
func (c *checker) wrong(at diag.Span, format string, args ...any) checked.Expr {
	c.errorf(at, format, args...)
	return invalid
}

// unknown reports a name that is not among the candidates.
func (c *checker) unknown(at diag.Span, message, name string, candidates func() []string) checked.Expr {
	if d := c.errorf(at, "%s", message); c.kept(d) {
		d.Suggest(name, candidates())
	}
	return invalid
}

// noKernelTypes is the hint for what the kernel's types might have explained.
const noKernelTypes = "if this is the kernel's, it needs BTF, which this kernel lacks: give a file with --btf-path"

// unknownToKernel is unknown, for a name that could also have been one of the kernel's.
func (c *checker) unknownToKernel(at diag.Span, message, name string, candidates func() []string) checked.Expr {
	if d := c.errorf(at, "%s", message); c.kept(d) && d.Suggest(name, candidates()).Hint == "" && !c.options.System.HasKernelTypes() {
		d.Hintf(noKernelTypes)
	}
	return invalid
}

// unevaluated runs check for code that only lends its type.
func (c *checker) unevaluated(check func()) {
	vars := len(c.vars)
	c.unused++
	check()
	c.unused--
	c.vars = c.vars[:vars]
}

// unreachable runs check for a branch that a constant rules out. Its assignments
// still give maps their types, but its mistakes do not count.
func (c *checker) unreachable(check func()) {
	c.muted++
	c.unevaluated(check)
	c.muted--
}
