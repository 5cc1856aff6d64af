// Package cdecl reads the C in a script, and in the headers that it includes.
// It needs no compiler, and no kernel headers where there is BTF.
//
// The pieces of C become one text, which modernc.org/cc translates through a
// file system of our own (headers.go). If that fails, the names that the text
// uses without defining are borrowed from the kernel's types (borrow.go), and it
// is translated once more. Types are converted when they are asked for.
package cdecl

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"sonde/lang/diag"
	"sonde/lang/host"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// Options says where headers and the kernel's types come from.
type Options struct {
	System      host.System
	LookupEnv   func(name string) (string, bool) // nil for an empty environment
	IncludeDirs []string                         // -I
	Includes    []string                         // --include
}

// Declarations is what some C text declares. Nil declares nothing.
type Declarations struct {
	ast       *cc.AST
	system    host.System
	borrowed  map[string]*types.Type // by name, with any keyword
	converted map[cc.Type]*types.Type
	enums     map[string]*cc.EnumType // by enumerator
}

// Parse reads pieces of C as one text, after the headers of Options.Includes. A piece is a
// preprocessor line, a declaration, whose last semicolon is optional, or a whole header.
func Parse(pieces []diag.Span, options Options) (*Declarations, diag.List) {
	pieces = append(commandLine(options.Includes), pieces...)
	if len(pieces) == 0 {
		return nil, nil
	}
	r := newReader(pieces, options)
	// The parser must not meet a text that the preprocessor has cut short: see reader.run.
	var expanded strings.Builder
	if err := r.preprocess(&expanded); err != nil {
		return nil, r.diagnostics(err, nil)
	}
	d := &Declarations{system: options.System, converted: map[cc.Type]*types.Type{}}
	err := d.translate(r, "")
	var standIns string
	var unknown []string
	if err != nil {
		wanted := findNeeds(expanded.String())
		if standIns = d.borrow(wanted); standIns != "" {
			err = d.translate(r, standIns)
		}
		unknown = slices.DeleteFunc(wanted.typedefs, func(name string) bool { return d.borrowed[name] != nil })
	}
	if err == nil && r.findPackedEnums(d.enums) {
		err = d.translate(r, standIns)
	}
	if err != nil {
		return nil, r.diagnostics(err, unknown)
	}
	return d, nil
}

func commandLine(includes []string) []diag.Span {
	var pieces []diag.Span
	for _, name := range includes {
		file := diag.NewFile("--include", `#include "`+name+`"`)
		pieces = append(pieces, diag.Span{File: file, End: len(file.Text)})
	}
	return pieces
}

func (d *Declarations) translate(r *reader, standIns string) error {
	return r.run(standIns, func(config *cc.Config, sources []cc.Source) (err error) {
		if d.ast, err = cc.Translate(config, sources); err != nil {
			return err
		}
		d.enums = enumsByValue(d.ast)
		return checkMembers(d.ast)
	})
}

func (r *reader) preprocess(w io.Writer) error {
	return r.run("", func(config *cc.Config, sources []cc.Source) error { return cc.Preprocess(config, sources, w) })
}

// guarded turns a panic into an error: cc panics on some malformed text.
func guarded(step func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("this C text is malformed")
		}
	}()
	return step()
}

// Type returns the type called "struct x", "union x", "enum x" or a typedef's name, or nil.
func (d *Declarations) Type(name string) *types.Type {
	if d == nil {
		return nil
	}
	for _, node := range d.ast.Scope.Nodes[name[strings.IndexByte(name, ' ')+1:]] {
		if defined, t := definition(node); defined == name {
			return d.convert(t)
		}
	}
	return nil
}

// definition returns the type that node defines, if any, and its name.
func definition(node cc.Node) (string, cc.Type) {
	switch n := node.(type) {
	case *cc.Declarator:
		if n.IsTypename() {
			return n.Name(), n.Type()
		}
	case *cc.StructOrUnionSpecifier:
		if n.Case == cc.StructOrUnionSpecifierDef {
			return tagged(n.Type()), n.Type()
		}
	case *cc.EnumSpecifier:
		if n.Case == cc.EnumSpecifierDef {
			return tagged(n.Type()), n.Type()
		}
	}
	return "", nil
}

// Enumerator returns the enum that has a value called name, or nil.
func (d *Declarations) Enumerator(name string) *types.Type {
	if d == nil {
		return nil
	}
	if enum := d.enums[name]; enum != nil && d.borrowed[name] == nil {
		return d.convert(enum)
	}
	return nil
}

// Names returns the names of the types, enumerators and macros, in order.
func (d *Declarations) Names() []string {
	if d == nil {
		return nil
	}
	names := slices.Collect(maps.Keys(d.ast.Macros))
	for name, nodes := range d.ast.Scope.Nodes {
		if _, ok := nodes[0].(*cc.Enumerator); ok {
			names = append(names, name)
		}
		for _, node := range nodes {
			if defined, t := definition(node); t != nil {
				names = append(names, defined)
			}
		}
	}
	slices.Sort(names)
	return names
}

func (d *Declarations) kernelType(name string) *types.Type {
	return d.system.Type(name, probe.Target{})
}
