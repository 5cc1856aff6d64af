package syntax

import (
	"slices"
	"strings"
)

var (
	tagKeywords  = []string{"struct", "union", "enum"}
	qualifiers   = []string{"const", "volatile"}
	integerWords = []string{"unsigned", "signed", "long", "short", "int", "char"}
	typeNames    = strings.Fields("bool void string buffer int8 int16 int32 int64 uint8 uint16 uint32 uint64")
	// valueNames are never types, so that (pid)*2 is a product.
	valueNames = strings.Fields("true false pid tid uid gid cpu cpid ncpus nsecs elapsed rand retval jiffies numaid " +
		"arg0 arg1 arg2 arg3 arg4 arg5 ctx args curtask comm")
)

func (p parser) typeExpr() TypeExpr {
	start := p.RawCursor()
	t := p.baseType()
	for {
		p.skipQualifiers()
		switch {
		case p.accept("*"):
			t = &PointerType{p.since(start), t}
		case p.accept("["):
			var length Expr
			if !p.accept("]") {
				length = p.expr()
				p.expect("]")
			}
			t = &ArrayType{p.since(start), t, length}
		default:
			return t
		}
	}
}

func (p parser) skipQualifiers() {
	for slices.Contains(qualifiers, p.Peek().Value) {
		p.Next()
	}
}

func (p parser) baseType() TypeExpr {
	p.skipQualifiers()
	start := p.RawCursor()
	first := p.Next()
	switch {
	case first.Type != nameToken:
		panic(expected("a type", first))
	case first.Value == "typeof":
		return p.named(start, first.Value)
	case slices.Contains(tagKeywords, first.Value):
		tag := p.Next()
		if tag.Type != nameToken {
			panic(expected("the name of the "+first.Value, tag))
		}
		return &TypeName{p.since(start), first.Value + " " + tag.Value}
	case slices.Contains(integerWords, first.Value):
		name := first.Value
		for slices.Contains(integerWords, p.Peek().Value) {
			name += " " + p.Next().Value
		}
		return &TypeName{p.since(start), name}
	}
	return &Ident{p.since(start), first.Value}
}

// skipType passes over what could be a type, without parsing the expressions in
// it, so that looking ahead never nests. certain is whether it could be nothing else.
func (p parser) skipType() (possible, certain bool) {
	p.skipQualifiers()
	first := p.Next()
	switch {
	case first.Type != nameToken || slices.Contains(valueNames, first.Value):
		return false, false
	case slices.Contains(tagKeywords, first.Value):
		p.Next()
		certain = true
	case slices.Contains(integerWords, first.Value):
		for slices.Contains(integerWords, p.Peek().Value) {
			p.Next()
		}
		certain = true
	case first.Value == "typeof" && p.accept("("):
		p.skipPast("(", ")")
		certain = true
	default:
		certain = slices.Contains(typeNames, first.Value)
	}
	for {
		p.skipQualifiers()
		switch {
		case p.accept("*"):
			certain = true
		case p.accept("["):
			certain = certain || p.Peek().Value == "]"
			p.skipPast("[", "]")
		default:
			return true, certain
		}
	}
}

func (p parser) skipPast(opening, closing string) {
	for depth := 1; depth > 0 && !p.Peek().EOF(); {
		switch p.Next().Value {
		case opening:
			depth++
		case closing:
			depth--
		}
	}
}

// atCast reports whether the parenthesis here starts a cast. A lone name in
// parentheses is a type only if an operand follows.
func (p parser) atCast() bool {
	ahead := p.fork()
	ahead.Next()
	possible, certain := ahead.skipType()
	if !possible || !ahead.accept(")") {
		return false
	}
	next := ahead.Peek()
	startsOperand := next.Type >= nameToken && next.Type <= mapToken || slices.Contains([]string{"(", "-", "!", "~", "*", "&"}, next.Value)
	return certain || startsOperand
}

// argument parses a call's argument. A type that also reads as an expression is left for the checker to tell apart.
func (p parser) argument() Expr {
	ahead := p.fork()
	if _, certain := ahead.skipType(); certain && (ahead.accept(",") || ahead.accept(")")) {
		return p.typeExpr()
	}
	return p.expr()
}
