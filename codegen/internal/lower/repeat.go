package lower

import "sonde/codegen/internal/ir"

// repeat builds a loop of sonde's own, whose few turns the verifier checks one by one.
// Leaving by a jump skips exhausted.
func (l *lowerer) repeat(turns int, turn func(index ir.Value), exhausted func()) {
	head, before := new(ir.Block), l.verifierCost()
	index := l.Track(l.Copy(ir.Const(0)))
	l.Enter(head)
	turn(index)
	l.Set(index, l.Track(l.Binary(ir.Add, index, ir.Const(1))))
	l.JumpIf(ir.Lt, index, ir.Const(turns), head)
	l.rechecked += (turns - 1) * (l.verifierCost() - before)
	if exhausted != nil {
		exhausted()
	}
}

// verifierCost returns about how many operations the verifier must follow in the code so far.
func (p *program) verifierCost() int { return MaxOperations - int(p.budget) + p.rechecked }
