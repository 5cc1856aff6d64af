package codegen_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sonde/bpf/features"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/types"
)

var seeds = flag.Uint64("seeds", 40, "how many random programs to try")

func TestRandomProgramsAgreeWithGo(t *testing.T) {
	kernels(t, func(t *testing.T, set *features.Set) {
		for seed := range *seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				program := randomProgram(seed)
				want := evaluator{vars: map[*checked.Var]uint64{}, table: map[uint64]uint64{}}
				want.run(program.Probes[0].Body)

				var got []string
				for _, record := range load(t, program, set).run() {
					if record.Action == plan.Fault {
						got = append(got, record.Format[:len(divisionByZero)])
						continue
					}
					word := binary.LittleEndian.Uint64(append(record.arg(0), make([]byte, 8)...))
					got = append(got, fmt.Sprintf("%#x", extend(word, record.Args[0].Type)))
				}
				if difference := cmp.Diff(want.output, got); difference != "" {
					t.Errorf("-Go +kernel:\n%s", difference)
				}
			})
		}
	})
}

const divisionByZero = "Divide or modulo by 0"

func extend(value uint64, t *types.Type) uint64 {
	unused := 64 - 8*t.Size
	if t.Signed {
		return uint64(int64(value<<unused) >> unused)
	}
	return value << unused >> unused
}

// An evaluator runs what the generator makes, in the plainest way.
type evaluator struct {
	vars   map[*checked.Var]uint64
	table  map[uint64]uint64
	output []string
}

// run returns the break, continue or return that stopped it, if any.
func (e *evaluator) run(list []checked.Stmt) checked.Stmt {
	for _, stmt := range list {
		if jump := e.step(stmt); jump != nil {
			return jump
		}
	}
	return nil
}

func (e *evaluator) step(stmt checked.Stmt) checked.Stmt {
	switch s := stmt.(type) {
	case *checked.Eval:
		if block, ok := s.X.(*checked.Block); ok {
			return e.run(block.Stmts)
		}
		value := e.value(s.X.(*checked.Call).Args[0])
		e.output = append(e.output, fmt.Sprintf("%#x", value))
	case *checked.Assign:
		e.vars[s.Var] = e.value(s.X)
	case *checked.MapSet:
		value := e.value(s.X)
		e.table[e.value(s.Key)] = value
	case *checked.If:
		if e.value(s.Cond) != 0 {
			return e.run(s.Then)
		}
		return e.run(s.Else)
	case *checked.While:
		return e.loop(func() bool { return e.value(s.Cond) != 0 }, s.Body)
	case *checked.ForRange:
		next, end := e.value(s.Start), e.value(s.End)
		return e.loop(func() bool { e.vars[s.Var] = next; next++; return next <= end }, s.Body)
	default:
		return stmt
	}
	return nil
}

func (e *evaluator) loop(more func() bool, body []checked.Stmt) checked.Stmt {
	for more() {
		switch jump := e.run(body).(type) {
		case *checked.Break:
			return nil
		case *checked.Return:
			return jump
		}
	}
	return nil
}

func (e *evaluator) value(expr checked.Expr) uint64 {
	switch x := expr.(type) {
	case *checked.VarRef:
		return e.vars[x.Var]
	case *checked.Convert:
		return extend(e.value(x.X), x.T)
	case *checked.MapGet:
		return e.table[e.value(x.Key)]
	case *checked.MapAdd:
		key, delta := e.value(x.Key), e.value(x.Delta)
		e.table[key] += delta
		return e.table[key] - delta
	case *checked.Block:
		e.run(x.Stmts)
		return e.value(x.Result)
	case *checked.Cond:
		if e.value(x.If) != 0 {
			return e.value(x.Then)
		}
		return e.value(x.Else)
	case *checked.Compare:
		return e.operate(x.Op, e.value(x.X), e.value(x.Y), x.X.Type().Signed)
	case *checked.Binary:
		return e.operate(x.Op, e.value(x.X), e.value(x.Y), x.T.Signed)
	}
	return expr.(*checked.Const).Value
}

func (e *evaluator) operate(op checked.Op, x, y uint64, signed bool) uint64 {
	switch {
	case y == 0 && (op == checked.Div || op == checked.Mod):
		e.output = append(e.output, divisionByZero)
		return 1
	case signed:
		return uint64(operate(op, int64(x), int64(y)))
	}
	return operate(op, x, y)
}

func operate[T int64 | uint64](op checked.Op, x, y T) T {
	switch op {
	case checked.Div:
		return x / y
	case checked.Mod:
		return x % y
	}
	truth := map[bool]T{true: 1}
	return map[checked.Op]T{
		checked.Add: x + y, checked.Sub: x - y, checked.Mul: x * y,
		checked.And: x & y, checked.Or: x | y, checked.Xor: x ^ y, checked.Shl: x << (y & 63), checked.Shr: x >> (y & 63),
		checked.Eq: truth[x == y], checked.Ne: truth[x != y],
		checked.Lt: truth[x < y], checked.Le: truth[x <= y], checked.Gt: truth[x > y], checked.Ge: truth[x >= y],
	}[op]
}
