package check

// A return probe has the arguments of its call, and a probe within a function may need a register as it was
// on entry. Those are a checked.AtEntry, which a further breakpoint evaluates and keeps.
//
// An argument may own memory that its function changes or frees. So what is asked of it, such as a field or
// its text, is asked on entry too. What an ordinary pointer leads to is read when the probe fires.

import (
	"sonde/lang/checked"
	"sonde/lang/types"
)

func (c *checker) atEntry(x checked.Expr) checked.Expr {
	if _, already := x.(*checked.AtEntry); already || isInvalid(x) || isConstant(x) || x.Type().Size == 0 {
		return x
	}
	c.dependOn(byFile | byAddress | byConvention)
	c.group.needsEntry = true
	return &checked.AtEntry{Typed: typed(x.Type(), x.Span()), X: x}
}

// onEntry derives a value from x, and does so on entry if x is from there.
func (c *checker) onEntry(x checked.Expr, derive func(x checked.Expr) checked.Expr) checked.Expr {
	if kept, ok := x.(*checked.AtEntry); ok {
		return c.atEntry(derive(kept.X))
	}
	return derive(x)
}

// ownsTarget reports whether what x leads to is part of the value.
func ownsTarget(x checked.Expr) bool {
	return !isPointer(x) || x.Type().Link == types.Copy || x.Type().Link == types.Box
}

// addEntries gives a probe the breakpoints that its AtEntry nodes need.
func (c *checker) addEntries(p *checked.Probe) {
	if !c.group.needsEntry || c.group.missing {
		return
	}
	var err error
	if p.Entries, err = c.options.System.Entries(c.group.first()); err != nil {
		c.errorf(p.Span, "%v", err)
	}
	p.CallID = c.group.callID
}
