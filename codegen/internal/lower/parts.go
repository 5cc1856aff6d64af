package lower

// A long probe is cut into parts, each a function. Since Linux 6.18 the verifier goes over a
// whole function again whenever a call in it returns, so one function of n map operations takes
// n squared. A part shares its variables and returns as the function of a loop does.
//
// A probe with many loops would have more functions than the kernel allows. There a group of
// statements shares one machine.

import (
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

const (
	// A probe is cut if it has more than longNodes nodes, into at most maxParts of at least minPartNodes.
	longNodes, minPartNodes = 2000, 200
	maxParts                = 48
	// A probe's loops are put in about this many groups if there are more of them.
	maxGroups = 16
)

// partNodes returns the size of a body's parts, or 0 if it is not to be cut.
func partNodes(body []checked.Stmt) int {
	total := 0
	walk.Each(body, func(walk.Node) bool { total++; return true })
	if total <= longNodes {
		return 0
	}
	return max(minPartNodes, total/maxParts)
}

// nestsIn returns how many machines some code would have without groups, leaving out those within others.
func nestsIn(code walk.Node) (nests int) {
	walk.Each(code, func(node walk.Node) bool {
		startsMachine := needsFunction(node) && !iteratesMap(node)
		if startsMachine {
			nests++
		}
		return !startsMachine
	})
	return nests
}

// groupNests returns how many nests of loops make a group, or 0 if a body needs no groups.
func groupNests(body []checked.Stmt) int {
	if nests := nestsIn(body); nests > maxGroups {
		return (nests + maxGroups - 1) / maxGroups
	}
	return 0
}

// isCut reports whether any two statements may be in different functions.
func (p *program) isCut() bool { return p.partNodes > 0 || p.groupNests > 0 }

// mustStayInline reports whether a statement must stay in the function of the code around it.
func mustStayInline(stmt checked.Stmt) (inline bool) {
	walk.Each(stmt, func(node walk.Node) bool {
		switch n := node.(type) {
		case *checked.Break, *checked.Continue:
			inline = true
		case *checked.Call:
			inline = inline || n.Fn == awaitUserStacks
		case *checked.ForRange:
			inline = inline || mustStayInline(&checked.Eval{X: n.Start}) || mustStayInline(&checked.Eval{X: n.End})
		}
		return !walk.IsLoop(node)
	})
	return inline
}

// nextGroup returns how many of the first statements belong together, and whether they share a machine.
func (l *lowerer) nextGroup(list []checked.Stmt) (count int, isGroup bool) {
	if l.groupNests == 0 || l.machine != nil {
		return len(list), false
	}
	nests := 0
	for ; count < len(list) && nests < l.groupNests && !mustStayInline(list[count]); count++ {
		nests += nestsIn(list[count])
	}
	return max(count, 1), nests > 1
}

// nextPart returns how many of the first statements belong together, and whether they make
// a part. Loops stay out of parts, since their own functions need the depth.
func (l *lowerer) nextPart(list []checked.Stmt) (count int, isPart bool) {
	if l.partNodes == 0 || l.depth > 0 || l.environment.IsConst() {
		return len(list), false
	}
	total := 0
	for i, stmt := range list {
		nodes := 0
		if walk.Any(stmt, func(node walk.Node) bool {
			nodes++
			return nodes > l.partNodes || needsFunction(node)
		}) || mustStayInline(stmt) {
			return i + 1, false
		}
		if total += nodes; total >= l.partNodes {
			return i + 1, true
		}
	}
	return len(list), false
}

func (l *lowerer) inParts(list []checked.Stmt) {
	for len(list) > 0 {
		count, isPart := l.nextPart(list)
		if isPart {
			l.callPart(list[:count])
		} else {
			l.inPlace(list[:count])
		}
		list = list[count:]
	}
}

func (l *lowerer) callPart(list []checked.Stmt) {
	if l.limits.Flattening >= StacksAhead {
		l.walkStacksAhead(list, checked.UStack, checked.KStack)
	}
	l.passingOnReturn(func() {
		part := l.callback(1, func(l *lowerer, _ []ir.Value) { l.statements(list) }, nil)
		l.Call(part.Name, l.environment)
	})
	l.walkedAhead = nil
}
