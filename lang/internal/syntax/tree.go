// Package syntax parses scripts.
//
// The lexer cuts a script into top-level items, so that a mistake in one does
// not hide those in the next. The grammar of items and statements is the tags in
// this file, which participle runs without backtracking. Expressions and types,
// where tags would backtrack exponentially, are parsed by expr.go and types.go.
package syntax

import (
	"github.com/alecthomas/participle/v2/lexer"

	"sonde/lang/diag"
)

// Script is one parsed file.
type Script struct {
	File     *diag.File
	Items    []Item
	Comments []Range
	// Lacking is whether a mistake may have cost it a declaration, and not just a block.
	Lacking bool
}

// Range is a stretch of the file, in bytes.
type Range struct{ Start, End int }

// Located is any part of the tree.
type Located interface{ Range() Range }

// Node is embedded in every part of the tree.
type Node struct{ Tokens []lexer.Token }

// Range returns the text that the node covers.
func (n Node) Range() Range {
	return Range{n.Tokens[0].Pos.Offset, tokenRange(&n.Tokens[len(n.Tokens)-1]).End}
}

// Item is a *CText, *Config, *Import, *MapDecl, *Macro or *Probe.
type Item interface{ Located }

// CText is a preprocessor line or a C declaration.
type CText struct {
	Node
	Text string `parser:"@CText"`
}

// Config is the config block.
type Config struct {
	Node
	Settings []*Setting `parser:"'config' '=' '{' @@* '}'"`
}

// Setting is one line of the config block.
type Setting struct {
	Node
	Name  string `parser:"@Name '='"`
	Value string `parser:"@(Name | Number | String) ';'*"`
}

// Import is an import of a file or folder.
type Import struct {
	Node
	Path string `parser:"'import' @String ';'"`
}

// MapDecl declares a map's storage.
type MapDecl struct {
	Node
	Name    string `parser:"'let' @Map '='"`
	Storage string `parser:"@Name"`
	Entries Expr   `parser:"'(' @@ ')' ';'?"`
}

// Macro defines a macro.
type Macro struct {
	Node
	Name   *Word   `parser:"'macro' (?= Name) @@"`
	Params []*Word `parser:"('(' (@@ (',' @@)*)? ')')?"`
	Body   *Block  `parser:"@@"`
}

// Word is the name of a macro, parameter or variable, with any $ or @.
type Word struct {
	Node
	Text string `parser:"@(Name | Variable | Map)"`
}

// Probe is an action block.
type Probe struct {
	Node
	Points    []*AttachPoint `parser:"@@ (',' @@?)*"`
	Predicate Expr           `parser:"(Slash @@ Slash)?"`
	Body      *Block         `parser:"@@"`
}

// AttachPoint is the text of one probe.
type AttachPoint struct {
	Node
	Text string `parser:"@AttachPoint"`
}

// Block is statements in braces. As an expression, it yields a last expression that has no semicolon.
type Block struct {
	Node
	Stmts []Stmt `parser:"'{' ';'* ((?! '}') @@)* '}'"`
}

// Stmt is a *Let, *While, *For, *Unroll, *Jump, *Compound or *Simple.
type Stmt interface{ Located }

// Let declares a variable.
type Let struct {
	Node
	Name  *Word      `parser:"'let' (?= Variable) @@"`
	Type  TypeExpr   `parser:"(':' @@)?"`
	Value Expr       `parser:"('=' @@)?"`
	End   Terminator `parser:"@@"`
}

// While is a while loop.
type While struct {
	Node
	Cond Expr   `parser:"'while' @@"`
	Body *Block `parser:"@@ ';'*"`
}

// For is a loop over a map or a range.
type For struct {
	Node
	Over *Iteration `parser:"'for' ('(' @@ ')' | @@)"`
	Body *Block     `parser:"@@ ';'*"`
}

// Iteration is the head of a For. From is the map if To is nil.
type Iteration struct {
	Node
	Name *Word `parser:"(?= Variable) @@ ':'"`
	From Expr  `parser:"@@"`
	To   Expr  `parser:"('..' @@)?"`
}

// Unroll repeats a block at compile time.
type Unroll struct {
	Node
	Count Expr   `parser:"'unroll' @@"`
	Body  *Block `parser:"@@ ';'*"`
}

// Jump is break, continue or return.
type Jump struct {
	Node
	Keyword string     `parser:"@('break' | 'continue' | 'return')"`
	Value   Expr       `parser:"((?! ';' | '}') @@)?"`
	End     Terminator `parser:"@@"`
}

// Compound is an If or a Block that stands as a statement, and needs no semicolon.
type Compound struct {
	Node
	If        *If    `parser:"(@@"`
	Block     *Block `parser:"| @@)"`
	Semicolon bool   `parser:"@';'*"`
}

// Simple is an expression, or an assignment to it.
type Simple struct {
	Node
	X     Expr       `parser:"@@"`
	Op    string     `parser:"(@Assign"`
	Value Expr       `parser:"@@)?"`
	End   Terminator `parser:"@@"`
}

// If is a conditional, and also an expression.
type If struct {
	Node
	Cond   Expr   `parser:"'if' @@"`
	Then   *Block `parser:"@@"`
	ElseIf *If    `parser:"('else' (@@"`
	Else   *Block `parser:"| @@))?"`
}

// Terminator is the end of a statement: semicolons, or nothing before a closing brace.
type Terminator struct{ Semicolon bool }

// Expr is an expression: a *Block, an *If, or one of the types below.
type Expr interface{ Located }

// TypeExpr is a type: an *Ident, a *Call of typeof, a *TypeName, a *PointerType or an *ArrayType.
type TypeExpr interface{ Located }

type (
	// Integer is an integer literal.
	Integer struct {
		Node
		Value uint64
	}
	// Float is a literal with a decimal point.
	Float struct {
		Node
		Value float64
	}
	// String is a string literal.
	String struct {
		Node
		Value string
	}
	// Ident is a name without a sigil.
	Ident struct {
		Node
		Name string
	}
	// Variable is $name.
	Variable struct {
		Node
		Name string
	}
	// Parameter is $1, $2 and so on, or $#, whose Index is 0.
	Parameter struct {
		Node
		Index int
	}
	// Map is @name or @name[keys].
	Map struct {
		Node
		Name string
		Keys []Expr
	}
	// Call is a call of a builtin or macro. Its arguments may be types.
	Call struct {
		Node
		Name string
		Args []Expr
	}
	// Paren is an expression in parentheses.
	Paren struct {
		Node
		X Expr
	}
	// Tuple is a tuple, or a record if it has Names.
	Tuple struct {
		Node
		Names []string
		Elems []Expr
	}
	// Unary is a prefix operator, or comptime.
	Unary struct {
		Node
		Op string
		X  Expr
	}
	// Step is ++ or --.
	Step struct {
		Node
		Op      string
		X       Expr
		Postfix bool
	}
	// Binary is an infix operator.
	Binary struct {
		Node
		Op   string
		X, Y Expr
	}
	// Ternary is Cond ? Then : Else. Then may be nil.
	Ternary struct {
		Node
		Cond, Then, Else Expr
	}
	// Cast is (Type)X.
	Cast struct {
		Node
		Type TypeExpr
		X    Expr
	}
	// Field is X.Name or X->Name. A tuple's member is named by digits.
	Field struct {
		Node
		X    Expr
		Name string
	}
	// Index is X[Index].
	Index struct {
		Node
		X, Index Expr
	}
	// TypeName is a type named by several words, such as "struct file" or "unsigned long".
	TypeName struct {
		Node
		Name string
	}
	// PointerType is Elem*.
	PointerType struct {
		Node
		Elem TypeExpr
	}
	// ArrayType is Elem[Len]. Len may be nil.
	ArrayType struct {
		Node
		Elem TypeExpr
		Len  Expr
	}
)
