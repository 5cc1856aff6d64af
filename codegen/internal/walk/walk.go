// Package walk visits the nodes of a checked tree.
package walk

import (
	"slices"

	"sonde/lang/checked"
)

// A Node is a checked.Stmt, a checked.Expr, or a slice of either.
type Node = any

// Each calls visit on the node and, where it returns true, on the children too.
func Each(node Node, visit func(Node) bool) {
	switch list := node.(type) {
	case nil:
	case []checked.Stmt:
		for _, stmt := range list {
			Each(stmt, visit)
		}
	case []checked.Expr:
		for _, expr := range list {
			Each(expr, visit)
		}
	default:
		if visit(node) {
			for _, child := range children(node) {
				Each(child, visit)
			}
		}
	}
}

// Any reports whether test holds for the node or for anything in it.
func Any(node Node, test func(Node) bool) bool {
	found := false
	Each(node, func(n Node) bool {
		found = found || test(n)
		return !found
	})
	return found
}

func children(node Node) []Node {
	switch n := node.(type) {
	case *checked.Eval:
		return []Node{n.X}
	case *checked.Assign:
		return []Node{n.X}
	case *checked.MapSet:
		return []Node{n.X, n.Key}
	case *checked.Aggregate:
		return []Node{n.X, n.Key}
	case *checked.If:
		return []Node{n.Cond, n.Then, n.Else}
	case *checked.While:
		return []Node{n.Cond, n.Body}
	case *checked.ForRange:
		return []Node{n.Start, n.End, n.Body}
	case *checked.ForMap:
		return []Node{n.Body}
	case *checked.Return:
		return []Node{n.X}
	}
	return operands(node)
}

func operands(node Node) []Node {
	switch n := node.(type) {
	case *checked.Binary:
		return []Node{n.X, n.Y}
	case *checked.Compare:
		return []Node{n.X, n.Y}
	case *checked.Cond:
		return []Node{n.If, n.Then, n.Else}
	case *checked.Convert:
		return []Node{n.X}
	case *checked.Reinterpret:
		return []Node{n.X}
	case *checked.Compose:
		return []Node{n.Parts}
	case *checked.Part:
		return []Node{n.X}
	case *checked.Element:
		return []Node{n.X, n.Index}
	case *checked.Load:
		return []Node{n.Address}
	case *checked.Lookup:
		return []Node{n.Index}
	case *checked.MapGet:
		return []Node{n.Key}
	case *checked.MapAdd:
		return []Node{n.Key, n.Delta}
	case *checked.Block:
		return []Node{n.Stmts, n.Result}
	case *checked.Call:
		return []Node{n.Args, n.Speculation, n.Origin}
	}
	return nil
}

// IsLoop reports whether the node is a loop of any kind.
func IsLoop(node Node) bool {
	switch node.(type) {
	case *checked.While, *checked.ForRange, *checked.ForMap:
		return true
	}
	return false
}

// Map returns the map that the node itself uses, or nil, and whether it may add a key.
func Map(node Node) (m *checked.Map, inserts bool) {
	switch n := node.(type) {
	case *checked.MapSet:
		return n.Map, true
	case *checked.Aggregate:
		return n.Map, true
	case *checked.MapAdd:
		return n.Map, true
	case *checked.MapGet:
		return n.Map, false
	case *checked.ForMap:
		return n.Map, false
	case *checked.Call:
		return n.Map, false
	}
	return nil, false
}

// Var returns the variable that the node itself uses, or nil.
func Var(node Node) *checked.Var {
	switch n := node.(type) {
	case *checked.Assign:
		return n.Var
	case *checked.VarRef:
		return n.Var
	case *checked.Address:
		return n.Var
	case *checked.ForRange:
		return n.Var
	case *checked.ForMap:
		return n.Var
	case *checked.Call:
		return n.Var
	}
	return nil
}

// Calls reports whether the node, or anything in it, calls one of the intrinsics.
func Calls(node Node, intrinsics ...checked.Intrinsic) bool {
	return Any(node, func(n Node) bool {
		call, ok := n.(*checked.Call)
		return ok && slices.Contains(intrinsics, call.Fn)
	})
}
