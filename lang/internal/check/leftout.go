package check

// A block with no target is left out of the program, but it is checked all the same, since other
// blocks may read or print its maps. Nothing is known of the arguments of a probe that is not
// there, so at first they give no map a type. If the walks end with a map that has none, they
// go on with each such unknown value taken for a small integer. That can never run, and gives
// way to any type that a live block needs.

import (
	"slices"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/probe"
	"sonde/lang/types"
)

func standInGroup(b *block) *group {
	if len(b.dropped) > 0 {
		return &group{block: b, targets: b.dropped[:1]}
	}
	return &group{block: b, targets: []probe.Target{{AttachPoint: b.points[0]}}, missing: true}
}

func (c *checker) checkLeftOut(g *group) {
	if c.isDormant(g.block) {
		c.checkDormant(g)
		return
	}
	c.vars, c.leftOut = nil, true
	c.unreachable(func() { c.checkGroup(g) })
	c.leftOut = false
}

// startAssuming asks for another walk, if assumptions might give a map its type.
func (c *checker) startAssuming() {
	if c.assuming || !slices.ContainsFunc(c.blocks, func(b *block) bool { return len(b.targets) == 0 }) {
		return
	}
	if i := slices.IndexFunc(c.mapOrder, func(m *mapState) bool { return m.written && m.value.t == nil }); i >= 0 {
		c.assuming = true
		c.markStale(c.mapOrder[i].Span)
	}
}

// orAssumed returns x, or what is assumed in its place.
func (c *checker) orAssumed(x checked.Expr, at diag.Span) checked.Expr {
	if c.assuming && c.leftOut && isInvalid(x) {
		if c.dormant { // It may yet run, with any number.
			return zero(types.Int64, at)
		}
		return integerLiteral(0, false, at)
	}
	return x
}
