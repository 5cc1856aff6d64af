package format

import (
	"cmp"
	"slices"
	"strings"

	"sonde/lang/internal/syntax"
)

// Parentheses are placed afresh, as bpftrace places them: around every operand that is
// itself an operation, so that a reader need not know the precedences, and nowhere else.

// bare returns x without its parentheses. A block or an if keeps one pair, or it could be read as a statement.
func bare(x syntax.Expr) syntax.Expr {
	for {
		paren, ok := x.(*syntax.Paren)
		if !ok {
			return x
		}
		switch paren.X.(type) {
		case *syntax.Block, *syntax.If:
			return x
		}
		x = paren.X
	}
}

func isOperation(x syntax.Expr) bool {
	switch bare(x).(type) {
	case *syntax.Binary, *syntax.Ternary, *syntax.Cast, *syntax.Unary, *syntax.Step, *syntax.Block, *syntax.If:
		return true
	}
	return false
}

func (f *formatter) parenthesisedIf(needed bool, x syntax.Expr) *box {
	if needed {
		return between("(", f.expr(x), ")")
	}
	return f.expr(x)
}

func (f *formatter) operand(x syntax.Expr) *box { return f.parenthesisedIf(isOperation(x), x) }

func (f *formatter) condition(x syntax.Expr) *box {
	if unary, ok := bare(x).(*syntax.Unary); ok && unary.Op == "comptime" {
		return f.expr(x)
	}
	return f.operand(x)
}

// predicate keeps a star or a slash of the expression from meeting the slashes around it.
func (f *formatter) predicate(x syntax.Expr) *box {
	unary, _ := bare(x).(*syntax.Unary)
	binary, _ := bare(x).(*syntax.Binary)
	return f.parenthesisedIf(unary != nil && unary.Op == "*" || binary != nil && binary.Op == "/", x)
}

func (f *formatter) exprs(xs []syntax.Expr) *box {
	var parts []*box
	for _, x := range xs {
		parts = append(parts, f.expr(x))
	}
	return separated(",", parts)
}

// takesType are the builtins in whose argument parentheses turn a type, such as x[1], into an expression.
var takesType = []string{"sizeof", "offsetof", "typeof", "typeinfo"}

// expr formats an expression or a type.
func (f *formatter) expr(x syntax.Expr) *box {
	switch x := bare(x).(type) {
	case *syntax.Paren:
		return between("(", f.expr(x.X), ")")
	case *syntax.Block:
		if f.isShort(x) {
			return f.shortBlock(x)
		}
		return f.block(x, true)
	case *syntax.If:
		return f.conditional(x, true)
	case *syntax.Map:
		if x.Keys == nil {
			return text(x.Name)
		}
		return between(x.Name+"[", f.exprs(x.Keys), "]")
	case *syntax.Call:
		if len(x.Args) > 0 && slices.Contains(takesType, x.Name) && f.file.Text[x.Args[0].Range().Start] == '(' {
			return tokenByToken(x.Node)
		}
		return between(x.Name+"(", f.exprs(x.Args), ")")
	case *syntax.Tuple:
		return f.tuple(x)
	case *syntax.Field:
		if _, isNumber := bare(x.X).(*syntax.Integer); isNumber { // (1).0 is no float
			return row(f.parenthesisedIf(true, x.X), text("."+x.Name))
		}
		return row(f.operand(x.X), text("."+x.Name))
	case *syntax.Index:
		m, _ := bare(x.X).(*syntax.Map) // (@m)[1] is no key
		return row(f.parenthesisedIf(isOperation(x.X) || m != nil && m.Keys == nil, x.X), between("[", f.expr(x.Index), "]"))
	case *syntax.TypeName:
		return text(x.Name)
	case *syntax.PointerType:
		return row(f.expr(x.Elem), text("*"))
	case *syntax.ArrayType:
		if x.Len == nil {
			return row(f.expr(x.Elem), text("[]"))
		}
		return row(f.expr(x.Elem), between("[", f.expr(x.Len), "]"))
	default:
		if isOperation(x) {
			return f.operation(x)
		}
		return f.source(x.Range()) // A name or literal stays as it was spelt.
	}
}

// tokenByToken spells a node on one line, with a space wherever it had space or a comment.
func tokenByToken(node syntax.Node) *box {
	var spelt strings.Builder
	end := node.Range().Start
	for _, token := range node.Tokens {
		if token.Pos.Offset > end {
			spelt.WriteByte(' ')
		}
		spelt.WriteString(token.Value)
		end = token.Pos.Offset + len(token.Value)
	}
	return text(spelt.String())
}

func (f *formatter) tuple(x *syntax.Tuple) *box {
	var parts []*box
	for i, elem := range x.Elems {
		if x.Names == nil {
			parts = append(parts, f.expr(elem))
		} else {
			parts = append(parts, row(text(x.Names[i]+"="), f.expr(elem)))
		}
	}
	if len(parts) == 1 && x.Names == nil {
		return between("(", parts[0], ",)")
	}
	return between("(", separated(",", parts), ")")
}

func (f *formatter) operation(x syntax.Expr) *box {
	switch x := x.(type) {
	case *syntax.Unary:
		if x.Op == "comptime" {
			return row(text("comptime "), f.operand(x.X))
		}
		return row(text(x.Op), f.operand(x.X))
	case *syntax.Step:
		if x.Postfix {
			return row(f.operand(x.X), text(x.Op))
		}
		return row(text(x.Op), f.operand(x.X))
	case *syntax.Cast:
		return row(between("(", f.expr(x.Type), ")"), f.operand(x.X))
	case *syntax.Ternary:
		cond := f.operand(x.Cond)
		if x.Then == nil {
			return boxOf(wrapped, []*box{cond, row(text("?: "), f.operand(x.Else))})
		}
		_, chained := x.Else.(*syntax.Ternary)
		return boxOf(wrapped, []*box{
			cond, row(text("? "), f.operand(x.Then)), row(text(": "), f.parenthesisedIf(!chained && isOperation(x.Else), x.Else)),
		})
	}
	return f.binary(x.(*syntax.Binary))
}

var (
	comparisons = []string{"==", "!=", "<", "<=", ">", ">="}
	// A chain of operators of one family, such as a + b - c, gains no parentheses.
	families = map[string]string{"-": "+", "/": "*", "%": "*", ">>": "<<"}
)

func (f *formatter) binary(x *syntax.Binary) *box {
	family := func(op string) string { return cmp.Or(families[op], op) }
	logical := x.Op == "&&" || x.Op == "||"
	chain := []*syntax.Binary{x}
	for {
		left := chain[len(chain)-1].X
		if logical {
			left = bare(left)
		}
		inner, ok := left.(*syntax.Binary)
		if !ok || family(inner.Op) != family(x.Op) {
			break
		}
		chain = append(chain, inner)
	}
	operand := func(y syntax.Expr) *box {
		inner, ok := bare(y).(*syntax.Binary)
		return f.parenthesisedIf(isOperation(y) && (!logical || !ok || !slices.Contains(comparisons, inner.Op)), y)
	}
	var parts []*box
	last := operand(chain[len(chain)-1].X)
	for _, link := range slices.Backward(chain) {
		parts = append(parts, row(last, text(" "+link.Op)))
		last = operand(link.Y)
	}
	return boxOf(wrapped, append(parts, last))
}
