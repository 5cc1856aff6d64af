package lower

// A long probe is cut into parts, each a function. Since Linux 6.18 the verifier goes over a
// whole function again whenever a call in it returns, so one function of n map operations takes
// n squared. A part shares its variables and returns as the function of a loop does.

import (
	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

const (
	// A probe is cut if it has more than longNodes nodes, into at most maxParts of at least minPartNodes.
	longNodes, minPartNodes = 2000, 200
	maxParts                = 48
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

// nextPart returns how many of the first statements belong together, and whether they make
// a part. Loops stay out of parts, since their own functions need the depth.
func (l *lowerer) nextPart(list []checked.Stmt) (count int, isPart bool) {
	if l.partNodes == 0 || l.depth > 0 || l.loop.exit != nil {
		return len(list), false
	}
	total := 0
	for i, stmt := range list {
		nodes := 0
		if walk.Any(stmt, func(node walk.Node) bool {
			nodes++
			return nodes > l.partNodes || walk.IsLoop(node) || l.isCallback(node)
		}) {
			return i + 1, false
		}
		if total += nodes; total >= l.partNodes {
			return i + 1, l.hasFrameFor(list[:i+1])
		}
	}
	return len(list), false
}

func (l *lowerer) callPart(list []checked.Stmt) {
	part := l.callback(1, func(l *lowerer, _ []ir.Value) { l.statements(list) }, nil)
	l.Call(part.Name, l.environment)
	l.passOnReturn(list)
}
