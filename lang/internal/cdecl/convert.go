package cdecl

import (
	"modernc.org/cc/v4"

	"sonde/lang/types"
)

// tagged returns the name of a struct, union or enum, with its keyword.
func tagged(t cc.Type) string {
	var keyword string
	var tag cc.Token
	switch t := t.(type) {
	case *cc.StructType:
		keyword, tag = "struct ", t.Tag()
	case *cc.UnionType:
		keyword, tag = "union ", t.Tag()
	case *cc.EnumType:
		keyword, tag = "enum ", t.Tag()
	}
	if tag.SrcStr() == "" {
		return ""
	}
	return keyword + tag.SrcStr()
}

// A compound is a struct or a union.
type compound interface {
	cc.Type
	NumFields() int
	FieldByIndex(int) *cc.Field
}

func (d *Declarations) convert(from cc.Type) *types.Type {
	if typedef := from.Typedef(); typedef != nil && d.borrowed[typedef.Name()] != nil {
		return d.borrowed[typedef.Name()]
	}
	if kernel := d.borrowed[tagged(from)]; kernel != nil {
		return kernel
	}
	if d.converted[from] == nil {
		d.converted[from] = d.build(from)
	}
	return d.converted[from]
}

func (d *Declarations) build(from cc.Type) *types.Type {
	switch from := from.(type) {
	case *cc.PointerType:
		return types.PointerTo(d.convert(from.Elem()), types.AnySpace)
	case *cc.ArrayType:
		length := max(0, int(from.Len()))
		if from.Elem().Kind() == cc.Char && length > 0 {
			return types.StringOf(length)
		}
		return types.ArrayOf(d.convert(from.Elem()), length)
	case *cc.EnumType:
		return enumOf(from)
	case compound:
		return d.structOf(from)
	}
	if from.Kind() == cc.Void || from.Kind() == cc.Function {
		return types.VoidType
	}
	if from.Kind() == cc.Float || from.Kind() == cc.Double {
		return types.FloatOf(int(from.Size()))
	}
	return types.Integer(max(0, int(from.Size())), cc.IsIntegerType(from) && cc.IsSignedInteger(from))
}

func (d *Declarations) structOf(from compound) *types.Type {
	name := tagged(from)
	if from.IsIncomplete() {
		if kernel := d.kernelType(name); kernel != nil {
			return kernel
		}
		return types.StructOf(name, 0, func() []types.Field { return nil })
	}
	if name == "" {
		name = anonymousName(from)
	}
	return types.StructOf(name, int(from.Size()), func() []types.Field {
		var fields []types.Field
		for i := range from.NumFields() {
			f := from.FieldByIndex(i)
			field := types.Field{Name: f.Name(), Type: d.convert(f.Type()), Offset: int(f.Offset())}
			if f.IsBitfield() {
				field.Offset += f.OffsetBits() / 8
				field.Bits, field.BitOffset = int(f.ValueBits()), f.OffsetBits()%8
			}
			fields = append(fields, field)
		}
		return fields
	})
}

// anonymousName tells apart structs without a tag, since types are compared by name.
func anonymousName(t compound) string {
	if typedef := t.Typedef(); typedef != nil {
		return typedef.Name()
	}
	name := "struct {"
	if t.Kind() == cc.Union {
		name = "union {"
	}
	for i := range t.NumFields() {
		name += " " + t.FieldByIndex(i).Name() + ";"
	}
	return name + " }"
}

func enumOf(from *cc.EnumType) *types.Type {
	tag := from.Tag()
	enum := &types.Enum{Name: tag.SrcStr()}
	for _, e := range from.Enumerators() {
		named := types.Enumerator{Name: e.Token.SrcStr()}
		switch value := e.Value().(type) {
		case cc.Int64Value:
			named.Value = uint64(value)
		case cc.UInt64Value:
			named.Value = uint64(value)
		}
		enum.Values = append(enum.Values, named)
	}
	size := int(from.Size())
	if size <= 0 { // only pointed to, and never defined
		size = types.Uint32.Size
	}
	return types.EnumOf(enum, size, from.Min() < 0)
}

// enumsByValue finds every enum, at the top level or within a struct. A nameless one is in no scope.
func enumsByValue(ast *cc.AST) map[string]*cc.EnumType {
	enums := map[string]*cc.EnumType{}
	add := func(t cc.Type) {
		for array, ok := t.(*cc.ArrayType); ok; array, ok = t.(*cc.ArrayType) {
			t = array.Elem()
		}
		if enum, ok := t.(*cc.EnumType); ok {
			for _, e := range enum.Enumerators() {
				enums[e.Token.SrcStr()] = enum
			}
		}
	}
	for unit := ast.TranslationUnit; unit != nil; unit = unit.TranslationUnit {
		if declaration := unit.ExternalDeclaration.Declaration; declaration != nil {
			for s := declaration.DeclarationSpecifiers; s != nil; s = s.DeclarationSpecifiers {
				if s.TypeSpecifier != nil && s.TypeSpecifier.EnumSpecifier != nil {
					add(s.TypeSpecifier.EnumSpecifier.Type())
				}
			}
		}
	}
	for _, t := range compounds(ast) {
		for i := range t.NumFields() {
			add(t.FieldByIndex(i).Type())
		}
	}
	return enums
}

// compounds returns every struct and union, in no order.
func compounds(ast *cc.AST) []compound {
	var all []compound
	for t := range ast.Structs {
		all = append(all, t)
	}
	for t := range ast.Unions {
		all = append(all, t)
	}
	return all
}
