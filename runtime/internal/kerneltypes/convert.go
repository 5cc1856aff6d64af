package kerneltypes

import (
	"github.com/cilium/ebpf/btf"

	"sonde/lang/processor"
	"sonde/lang/types"
)

// Convert returns the language's form of a kernel type. A function is void, so that a
// pointer to one is a plain address.
func (t *Types) Convert(from btf.Type) *types.Type {
	from = btf.UnderlyingType(from)
	if t.converted[from] == nil {
		t.converted[from] = t.convert(from)
	}
	return t.converted[from]
}

func (t *Types) convert(from btf.Type) *types.Type {
	switch from := from.(type) {
	case *btf.Int:
		if from.Encoding == btf.Bool {
			return types.BoolType
		}
		return types.Integer(int(from.Size), from.Encoding == btf.Signed || from.Name == "char" && !processor.Host.Compiler.UnsignedChar)
	case *btf.Float:
		return types.FloatOf(int(from.Size))
	case *btf.Enum:
		enum := &types.Enum{Name: from.Name}
		for _, value := range from.Values {
			enum.Values = append(enum.Values, types.Enumerator(value))
		}
		return types.EnumOf(enum, int(from.Size), from.Signed)
	case *btf.Pointer:
		return types.PointerTo(t.Convert(from.Target), space(from))
	case *btf.Array:
		if element, ok := btf.UnderlyingType(from.Type).(*btf.Int); ok && element.Name == "char" && from.Nelems > 0 {
			return types.StringOf(int(from.Nelems))
		}
		return types.ArrayOf(t.Convert(from.Type), int(from.Nelems))
	case *btf.Struct:
		return t.composite(from, from.Size)
	case *btf.Union:
		return t.composite(from, from.Size)
	case *btf.Fwd:
		name := from.Kind.String() + " " + from.Name
		return types.StructOf(name, 0, func() []types.Field {
			if defined := t.Lookup(name, ""); defined != nil {
				return defined.Fields()
			}
			return nil
		})
	}
	return types.VoidType
}

// space is AnySpace unless the pointer is marked __user, since only some compilers keep that mark.
func space(pointer *btf.Pointer) types.Space {
	if tag, ok := pointer.Target.(*btf.TypeTag); ok && tag.Value == "user" {
		return types.User
	}
	return types.AnySpace
}

func (t *Types) composite(from btf.Type, size uint32) *types.Type {
	name := definedName(from)
	if from.TypeName() == "" {
		// Types are compared by name, so an unnamed one is spelt by its members.
		name += "{"
		for _, member := range t.Members(from) {
			name += " " + member.Name + ";"
		}
		name += " }"
	}
	return types.StructOf(name, int(size), func() []types.Field {
		members := t.Members(from)
		fields := make([]types.Field, len(members))
		for i, member := range members {
			fields[i] = types.Field{
				Name: member.Name, Type: t.Convert(member.Type),
				Offset: int(member.Offset / 8), BitOffset: int(member.Offset % 8), Bits: int(member.BitfieldSize),
			}
		}
		return fields
	})
}
