package lower

// "@m[k] = @m[k] + n" is compiled as "@m[k] += n", so that CPUs do not overwrite each other's counts.

import (
	"reflect"
	"slices"

	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
	"sonde/lang/types"
)

// asAddition returns the addition that an assignment amounts to, or nil.
func asAddition(s *checked.MapSet) *checked.MapAdd {
	if t := s.X.Type(); t.Kind != types.Int || t.Size != layout.WordSize || walk.Any(s.X, changesMemory) {
		return nil
	}
	delta := withoutOldValue(s.X, s)
	if delta == nil {
		return nil
	}
	return &checked.MapAdd{Typed: checked.Typed{T: types.VoidType, At: s.Span()}, Map: s.Map, Key: s.Key, Delta: delta}
}

// withoutOldValue returns a sum with zero for the term that s overwrites, or nil if it has no such term.
func withoutOldValue(sum checked.Expr, s *checked.MapSet) checked.Expr {
	switch x := sum.(type) {
	case *checked.MapGet:
		if x.Map == s.Map && sameEachTime(x.Key, s.Key) {
			return &checked.Const{Typed: x.Typed}
		}
	case *checked.Convert:
		if x.T.Size == layout.WordSize {
			return withoutOldValue(x.X, s)
		}
	case *checked.Binary:
		if left := withoutOldValue(x.X, s); left != nil && (x.Op == checked.Add || x.Op == checked.Sub) {
			return &checked.Binary{Typed: x.Typed, Op: x.Op, X: left, Y: x.Y}
		}
		if right := withoutOldValue(x.Y, s); right != nil && x.Op == checked.Add {
			return &checked.Binary{Typed: x.Typed, Op: x.Op, X: x.X, Y: right}
		}
	}
	return nil
}

// invariantIntrinsics give one value for the same arguments throughout an event.
var invariantIntrinsics = []checked.Intrinsic{
	checked.PID, checked.TID, checked.InitPID, checked.InitTID, checked.ChildPID, checked.GoID, checked.UID, checked.GID, checked.Comm,
	checked.Task, checked.Cgroup, checked.CgroupName, checked.CPU, checked.NUMANode, checked.ContextAddress, checked.ProbeName, checked.FuncAddress,
	checked.UStack, checked.KStack, checked.USym, checked.Str, checked.Buf,
}

// sameEachTime reports whether two expressions, which may be nil, are alike, have no effects and give one value.
func sameEachTime(x, y checked.Expr) bool {
	var nodes [2][]checked.Expr
	for i, expr := range []checked.Expr{x, y} {
		walk.Each(expr, func(node walk.Node) bool {
			operand, _ := node.(checked.Expr)
			nodes[i] = append(nodes[i], operand)
			return true
		})
	}
	return slices.EqualFunc(nodes[0], nodes[1], func(a, b checked.Expr) bool {
		detail, isSteady := detailOf(a)
		other, _ := detailOf(b)
		return isSteady && reflect.TypeOf(a) == reflect.TypeOf(b) && detail == other && types.Equal(a.Type(), b.Type())
	})
}

// detailOf returns what a node has besides its type and its operands.
func detailOf(node checked.Expr) (detail any, isSteady bool) {
	switch n := node.(type) {
	case *checked.Convert, *checked.Reinterpret, *checked.Compose:
		return nil, true
	case *checked.Const:
		return n.Value, true
	case *checked.Bytes:
		return n.Data, true
	case *checked.VarRef:
		return n.Var, true
	case *checked.Context:
		return n.Offset, true
	case *checked.Part:
		return n.Offset, true
	case *checked.Load:
		return [2]any{n.Offset, n.Space}, true
	case *checked.Binary:
		return n.Op, true
	case *checked.Call:
		return [4]any{n.Fn, n.Text, n.Space, len(n.Args)}, slices.Contains(invariantIntrinsics, n.Fn)
	}
	return nil, false
}
