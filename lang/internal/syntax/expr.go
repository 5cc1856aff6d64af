package syntax

import (
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"

	"sonde/lang/internal/literal"
)

// precedence ranks the infix operators; higher binds tighter, and all group from the left.
var precedence = map[string]int{
	"||": 1,
	"&&": 2,
	"|":  3,
	"^":  4,
	"&":  5,
	"==": 6, "!=": 6,
	"<": 7, "<=": 7, ">": 7, ">=": 7,
	"<<": 8, ">>": 8,
	"+": 9, "-": 9,
	"*": 10, "/": 10, "%": 10,
}

var (
	prefixes = []string{"-", "+", "!", "~", "*", "&", "comptime"}
	keywords = []string{"break", "continue", "else", "for", "import", "let", "macro", "return", "unroll", "while"}
)

// parser parses expressions. It reports a mistake by panicking with a *mistake.
type parser struct{ *lexer.PeekingLexer }

// since returns a node for the tokens from start to here.
func (p parser) since(start lexer.RawCursor) Node { return Node{p.Range(start, p.RawCursor())} }

// fork returns a parser that can look ahead without moving p.
func (p parser) fork() parser {
	tokens := *p.PeekingLexer
	return parser{&tokens}
}

func (p parser) accept(text string) bool {
	if t := p.Peek(); t.Value != text || t.Type == slashToken {
		return false
	}
	p.Next()
	return true
}

func (p parser) expect(text string) {
	if !p.accept(text) {
		panic(expected("'"+text+"'", p.Peek()))
	}
}

func (p parser) expr() Expr {
	start := p.RawCursor()
	x := p.binary(1)
	if !p.accept("?") {
		return x
	}
	ternary := &Ternary{Cond: x}
	if p.Peek().Value != ":" {
		ternary.Then = p.expr()
	}
	p.expect(":")
	ternary.Else = p.expr()
	ternary.Node = p.since(start)
	return ternary
}

func (p parser) binary(least int) Expr {
	start := p.RawCursor()
	x := p.unary()
	for p.Peek().Type == operatorToken && precedence[p.Peek().Value] >= least {
		op := p.Next().Value
		y := p.binary(precedence[op] + 1)
		x = &Binary{p.since(start), op, x, y}
	}
	return x
}

func (p parser) unary() Expr {
	start := p.RawCursor()
	switch op := p.Peek().Value; {
	case op == "++" || op == "--":
		p.Next()
		x := p.unary()
		return &Step{p.since(start), op, x, false}
	case slices.Contains(prefixes, op):
		p.Next()
		x := p.unary()
		return &Unary{p.since(start), op, x}
	case op == "(" && p.atCast():
		p.Next()
		t := p.typeExpr()
		p.expect(")")
		x := p.unary()
		return &Cast{p.since(start), t, x}
	}
	return p.postfix()
}

func (p parser) postfix() Expr {
	start := p.RawCursor()
	x := p.primary()
	for {
		switch op := p.Peek().Value; {
		case p.accept(".") || p.accept("->"):
			name := p.Next()
			if name.Type != nameToken && name.Type != numberToken {
				panic(expected("a field's name", name))
			}
			x = &Field{p.since(start), x, name.Value}
		case p.accept("["):
			index := p.expr()
			p.expect("]")
			x = &Index{p.since(start), x, index}
		case p.accept("++") || p.accept("--"):
			x = &Step{p.since(start), op, x, true}
		default:
			return x
		}
	}
}

func (p parser) primary() Expr {
	switch p.Peek().Value {
	case "{":
		if p.Peek().Type != impliedToken {
			return run(grammar().block, p.PeekingLexer)
		}
	case "if":
		return run(grammar().conditional, p.PeekingLexer)
	case "(":
		return p.parenthesised()
	}
	start := p.RawCursor()
	switch t := p.Next(); {
	case t.Type == numberToken && strings.Contains(t.Value, "."):
		return &Float{p.since(start), valueOf(t, literal.Float)}
	case t.Type == numberToken:
		return &Integer{p.since(start), valueOf(t, literal.Integer)}
	case t.Type == stringToken:
		return &String{p.since(start), valueOf(t, literal.String)}
	case t.Type == variableToken:
		return &Variable{p.since(start), t.Value}
	case t.Type == parameterToken:
		return &Parameter{p.since(start), parameterIndex(t)}
	case t.Type == mapToken:
		return p.mapAccess(start, t.Value)
	case t.Type == nameToken && !slices.Contains(keywords, t.Value):
		return p.named(start, t.Value)
	default:
		panic(expected("expression", t))
	}
}

func valueOf[T any](t *lexer.Token, read func(string) (T, error)) T {
	value, err := read(t.Value)
	if err != nil {
		panic(mistakef(tokenRange(t), "%v", err))
	}
	return value
}

func parameterIndex(t *lexer.Token) int {
	index, err := strconv.Atoi(t.Value[1:])
	if t.Value != "$#" && (err != nil || index == 0) {
		panic(mistakef(tokenRange(t), "%s is not a valid parameter", t.Value).hint("parameters are numbered from $1"))
	}
	return index
}

func (p parser) mapAccess(start lexer.RawCursor, name string) Expr {
	var keys []Expr
	if p.accept("[") {
		if p.Peek().Value == "]" {
			panic(expected("a key", p.Peek()))
		}
		keys = p.list("]", p.expr)
	}
	return &Map{p.since(start), name, keys}
}

func (p parser) named(start lexer.RawCursor, name string) Expr {
	if ahead := p.fork(); ahead.accept("!") && ahead.accept("(") {
		p.Next() // name!() is an older way to call a macro
	}
	if !p.accept("(") {
		return &Ident{p.since(start), name}
	}
	args := p.list(")", p.argument)
	return &Call{p.since(start), name, args}
}

// list parses elements and commas, and then the closing bracket.
func (p parser) list(closing string, element func() Expr) []Expr {
	var elements []Expr
	for !p.accept(closing) {
		elements = append(elements, element())
		if !p.accept(",") {
			p.expect(closing)
			break
		}
	}
	return elements
}

// parenthesised parses (x), a tuple or a record.
func (p parser) parenthesised() Expr {
	start := p.RawCursor()
	p.expect("(")
	ahead := p.fork()
	isRecord := ahead.Next().Type == nameToken && ahead.accept("=")
	var names []string
	elems := p.list(")", func() Expr {
		if isRecord {
			name := p.Next()
			if name.Type != nameToken {
				panic(expected("a field's name", name))
			}
			p.expect("=")
			names = append(names, name.Value)
		}
		return p.expr()
	})
	node := p.since(start)
	if len(elems) == 1 && !isRecord && node.Tokens[len(node.Tokens)-2].Value != "," {
		return &Paren{node, elems[0]}
	}
	return &Tuple{node, names, elems}
}
