package format

import "sonde/lang/internal/syntax"

// block gives each statement a line. yields is whether a last expression with no semicolon is the block's value.
func (f *formatter) block(b *syntax.Block, yields bool) *box {
	stmts := list{formatter: f}
	for i, s := range b.Stmts {
		stmts.add(s, func() *box { return f.stmt(s, yields && i+1 == len(b.Stmts)) })
	}
	return stmts.braced(b.Range().End)
}

// shortBlock is a block on one line, for one that isShort.
func (f *formatter) shortBlock(b *syntax.Block) *box {
	return between("{ ", f.stmt(b.Stmts[0], true), " }")
}

// isShort reports whether a block is one simple statement, with no comment and no other block.
func (f *formatter) isShort(b *syntax.Block) bool {
	if len(b.Stmts) != 1 || f.hasCommentBefore(b.Range().End) {
		return false
	}
	for _, token := range b.Tokens[1:] {
		if token.Value == "{" {
			return false
		}
	}
	return true
}

// stmt formats a statement. In one that may be the value of its block, a semicolon has a meaning.
func (f *formatter) stmt(s syntax.Stmt, mayBeValue bool) *box {
	switch s := s.(type) {
	case *syntax.While:
		return row(text("while "), f.condition(s.Cond), text(" "), f.block(s.Body, false))
	case *syntax.For:
		over := f.operand(s.Over.From)
		if s.Over.To != nil {
			over = row(over, text(".."), f.operand(s.Over.To))
		}
		return row(between("for "+s.Over.Name.Text+" : ", over, " "), f.block(s.Body, false))
	case *syntax.Unroll:
		return row(between("unroll (", f.expr(s.Count), ") "), f.block(s.Body, false))
	case *syntax.Compound:
		var b *box
		if s.If != nil {
			b = f.conditional(s.If, false)
		} else {
			b = f.expr(s.Block)
		}
		if mayBeValue && s.Semicolon {
			return row(b, text(";"))
		}
		return b
	case *syntax.Simple:
		if s.Op == "" && mayBeValue && !s.End.Semicolon {
			return f.line(s, f.expr(s.X))
		}
	}
	built := f.simple(s)
	if kept := f.line(s, built); kept != built {
		return kept
	}
	return row(built, text(";"))
}

// simple formats a statement that ends in a semicolon, without that.
func (f *formatter) simple(s syntax.Stmt) *box {
	var parts []*box
	optional := func(before string, x syntax.Expr) {
		if x != nil {
			parts = append(parts, text(before), f.expr(x))
		}
	}
	switch s := s.(type) {
	case *syntax.Let:
		parts = append(parts, text("let "+s.Name.Text))
		optional(" : ", s.Type)
		optional(" = ", s.Value)
	case *syntax.Jump:
		parts = append(parts, text(s.Keyword))
		optional(" ", s.Value)
	case *syntax.Simple:
		optional("", s.X)
		optional(" "+s.Op+" ", s.Value)
	}
	return row(parts...)
}

// conditional formats a chain of ifs. As a value, it takes one line if all its blocks are short.
func (f *formatter) conditional(first *syntax.If, asValue bool) *box {
	short := asValue
	for link := first; link != nil; link = link.ElseIf {
		short = short && f.isShort(link.Then) && (link.Else == nil || f.isShort(link.Else))
	}
	block := func(b *syntax.Block) *box {
		if short {
			return f.shortBlock(b)
		}
		return f.block(b, true)
	}
	var parts []*box
	for link := first; link != nil; link = link.ElseIf {
		parts = append(parts, between("if ", f.condition(link.Cond), " "), block(link.Then))
		if link.ElseIf != nil || link.Else != nil {
			parts = append(parts, text(" else "))
		}
		if link.Else != nil {
			parts = append(parts, block(link.Else))
		}
	}
	return row(parts...)
}
