package check

import (
	"maps"
	"math"
	"slices"
	"strings"

	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/internal/syntax"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// namedTypes are the types known without any declaration. A string or buffer of size 0 takes its size from its use.
var namedTypes = map[string]*types.Type{
	"bool": types.BoolType, "void": void, "string": types.StringOf(0), "buffer": {Kind: types.Buffer},
	"int8": types.Int8, "int16": types.Int16, "int32": types.Int32, "int64": types.Int64,
	"uint8": types.Uint8, "uint16": types.Uint16, "uint32": types.Uint32, "uint64": types.Uint64,
	"float32": types.Float32, "float64": types.Float64,
	"inet": types.InetType, "mac_address": types.MACType, "timestamp": types.TimestampType,
	"ksym_t": types.KSymType, "usym_t": types.USymType, "cgroup_path_t": types.CgroupPathType, "username_t": types.UsernameType,
}

var cFloats = map[string]*types.Type{"float": types.Float32, "double": types.Float64}

// findType returns the type with a name, or nil. The script's own come before those of the kernel or binary.
func (c *checker) findType(name string) *types.Type {
	if t := namedTypes[name]; t != nil {
		return t
	}
	if t := c.cDecls.Type(name); t != nil {
		return t
	}
	if t := namedTypes[strings.TrimSuffix(name, "_t")]; t != nil && t.Kind == types.Int && !t.Float {
		return t
	}
	if t := cInteger(strings.Fields(name)); t != nil {
		return t
	}
	if t := cFloats[name]; t != nil {
		return t
	}
	c.dependOn(byFile)
	if t := c.options.System.Type(name, c.group.first()); t != nil || strings.Contains(name, " ") {
		return t
	}
	return c.findType("struct " + name)
}

// cInteger returns the type of words such as "unsigned long", or nil.
func cInteger(words []string) *types.Type {
	size := 4
	for _, w := range words {
		switch w {
		case "char":
			size = 1
		case "short":
			size = 2
		case "long":
			size = 8
		case "int", "signed", "unsigned":
		default:
			return nil
		}
	}
	isPlainChar := size == 1 && !slices.Contains(words, "signed")
	return types.Integer(size, !slices.Contains(words, "unsigned") && (!isPlainChar || !processor.Host.Compiler.UnsignedChar))
}

// resolveType returns the type that x spells, or nil after reporting why not.
func (c *checker) resolveType(x syntax.TypeExpr) (t *types.Type) {
	var name string
	switch x := x.(type) {
	case *syntax.PointerType:
		if elem := c.resolveType(x.Elem); elem != nil {
			return types.PointerTo(elem, types.AnySpace)
		}
		return nil
	case *syntax.ArrayType:
		return c.arrayType(c.resolveType(x.Elem), x.Len)
	case *syntax.TypeName:
		name = x.Name
	case *syntax.Ident:
		if _, isParameter := c.arguments[x.Name]; isParameter {
			return c.typeOf(x)
		}
		name = x.Name
	default:
		return c.typeOf(x)
	}
	if t = c.findType(name); t == nil {
		c.unknownToKernel(c.span(x), "Cannot resolve unknown type \""+name+"\"", name, c.typeNames)
	}
	return t
}

func (c *checker) typeNames() []string {
	return slices.AppendSeq(c.cDecls.Names(), maps.Keys(namedTypes))
}

func (c *checker) arrayType(elem *types.Type, length syntax.Expr) *types.Type {
	if elem == nil {
		return nil
	}
	var n uint64
	if length != nil {
		x, known := c.value(length), false
		if n, known = constantOf(x); !known || n > math.MaxInt32/uint64(max(1, elem.Size)) {
			if !isInvalid(x) {
				c.errorf(x.Span(), "An array's length must be a constant, and its size under 2 GiB")
			}
			return nil
		}
	}
	switch {
	case elem.Kind == types.String && elem.Size == 0:
		return types.StringOf(int(n))
	case elem.Kind == types.Buffer && elem.Size == 0:
		return types.BufferOf(max(0, int(n)-types.BufferHeader))
	case elem.Kind == types.Inet:
		return elem
	}
	return types.ArrayOf(elem, int(n))
}

// typeOf returns the type that x spells, or else the type of x as an expression, or nil after a mistake.
func (c *checker) typeOf(x syntax.Expr) (t *types.Type) {
	switch x := x.(type) {
	case *syntax.TypeName, *syntax.PointerType, *syntax.ArrayType:
		return c.resolveType(x)
	case *syntax.Call:
		if x.Name == "typeof" && len(x.Args) == 1 {
			return c.typeOf(x.Args[0])
		}
	case *syntax.Ident:
		if argument, ok := c.arguments[x.Name]; ok {
			c.spend(1, c.span(x))
			c.in(c.caller, func() { t = c.typeOf(argument) })
			return t
		}
	}
	if t = c.spelledType(x); t != nil {
		return t
	}
	c.unevaluated(func() {
		if value := c.expr(x); !isInvalid(value) {
			t = plain(value.Type())
		}
	})
	return t
}

// spelledType returns the type that an expression such as u32 or u32[4] can be read as, or nil.
func (c *checker) spelledType(x syntax.Expr) *types.Type {
	switch x := x.(type) {
	case *syntax.Ident:
		b := findBuiltin(x.Name)
		if _, isParameter := c.arguments[x.Name]; !isParameter && (b == nil || b.yieldsToC) {
			return c.findType(x.Name)
		}
	case *syntax.Index:
		return c.arrayType(c.spelledType(x.X), x.Index)
	}
	return nil
}

// namesValue reports whether name is a macro, or a macro's parameter, that stands for a value.
func (c *checker) namesValue(name *syntax.Ident) bool {
	switch x, _ := c.resolve(name); x := x.(type) {
	case *syntax.TypeName, *syntax.PointerType, *syntax.ArrayType:
		return false
	case *syntax.Call:
		return x.Name != "typeof"
	case *syntax.Ident:
		_, isDefine := c.findDefine(x.Name)
		return (isDefine || c.isCallable(x.Name)) && c.findType(x.Name) == nil
	}
	return true
}

func (c *checker) cast(cast *syntax.Cast) checked.Expr {
	if name, ok := cast.Type.(*syntax.Ident); ok && c.namesValue(name) {
		c.errorf(c.span(name), "(%s) before an operand is a cast, but %[1]s is not a type", name.Name).
			Hintf("leave out the parentheses, or cast with (typeof(%s))", name.Name)
		return invalid
	}
	t, x := c.resolveType(cast.Type), c.value(cast.X)
	if t == nil || isInvalid(x) {
		return invalid
	}
	at := c.span(cast)
	if result := c.explicit(x, t, at); result != nil {
		return result
	}
	return c.wrong(at, "Cannot cast from \"%s\" to \"%s\"", x.Type(), t)
}

// explicit returns x as a t, or nil if there is no such cast.
func (c *checker) explicit(x checked.Expr, t *types.Type, at diag.Span) checked.Expr {
	if t.IsScalar() && !isPointer(x) {
		x = c.viewTruth(x)
	}
	from := x.Type()
	number := isInteger(x) || isPointer(x)
	switch t.Kind {
	case types.Bool:
		return truth(x)
	case types.Int, types.Pointer:
		switch {
		case t.Float && number:
			return asFloat(x, t)
		case from.Float && t.Kind == types.Int:
			return c.truncated(x, t, at)
		case t.Size == 8 && t.Space == types.AnySpace:
			t = t.In(from.Space)
		}
		if number {
			return c.castScalar(x, t, at)
		}
		if l, ok := x.(*checked.Load); ok && t.Kind == types.Pointer && (from.Kind == types.Array || from.Kind == types.String) {
			return scalarAs(addressOf(l), t.In(l.Space))
		}
		if t.Kind == types.Int && isBytes(from) && from.Size == t.Size {
			return reinterpret(x, t)
		}
	case types.Array:
		return castToArray(x, t)
	case types.String:
		if t.Size == 0 {
			t = types.StringOf(from.Size)
		}
		if isBytes(from) && from.Size <= t.Size {
			return reinterpret(x, t)
		}
	}
	if merge(t, from) != nil && fitsFixed(t, from) && t.Kind == from.Kind {
		return c.convert(x, t)
	}
	return nil
}

func (c *checker) castScalar(x checked.Expr, t *types.Type, at diag.Span) checked.Expr {
	if value, known := constantOf(x); known && t.Enum != nil {
		named := func(e types.Enumerator) bool { return constant(e.Value, t, at).Value == constant(value, t, at).Value }
		if !slices.ContainsFunc(t.Enum.Values, named) {
			return c.wrong(at, "Enum: %s doesn't contain a variant value of %d", t.Enum.Name, value)
		}
	}
	if t.Kind == types.Pointer && x.Type().Size < t.Size { // an address has no sign to extend
		x = scalarAs(x, types.Integer(x.Type().Size, false))
	}
	return scalarAs(x, t)
}

// isBytes reports whether t is a string or an array of integers.
func isBytes(t *types.Type) bool {
	return t.Kind == types.String || t.Kind == types.Array && (t.Elem.Kind == types.Int || t.Elem.Kind == types.Bool)
}

func castToArray(x checked.Expr, t *types.Type) checked.Expr {
	from := x.Type()
	if !isBytes(t) || !isInteger(x) && !isBytes(from) {
		return nil
	}
	if t.Len == 0 {
		t = types.ArrayOf(t.Elem, from.Size/t.Elem.Size)
	}
	if t.Size < from.Size || t.Size > from.Size && !isInteger(x) {
		return nil
	}
	return reinterpret(x, t)
}
