package usertypes

import (
	"cmp"
	"debug/dwarf"
	"slices"

	"sonde/lang/types"
	"sonde/usym/debuginfo"
)

const (
	// maxDepth bounds how deep types nest without a struct in between, and so ends cycles.
	maxDepth = 32
	maxSize  = 1 << 30
)

// The encodings of a base type.
const (
	encodingBoolean        = 2
	encodingComplex        = 3
	encodingFloat          = 4
	encodingSigned         = 5
	encodingSignedChar     = 6
	encodingDecimal        = 0xf
	encodingComplexInteger = 0x80 // in GCC and in Clang
)

var qualifiers = map[dwarf.Tag]string{
	dwarf.TagConstType: "const", dwarf.TagVolatileType: "volatile", dwarf.TagRestrictType: "restrict", dwarf.TagAtomicType: "_Atomic",
}

// underlying looks through typedefs and qualifiers. It returns nil for void.
func underlying(e *debuginfo.Entry) *debuginfo.Entry {
	for range maxDepth {
		if e == nil || e.Tag != dwarf.TagTypedef && qualifiers[e.Tag] == "" {
			return e
		}
		e = e.Type()
	}
	return nil
}

func number(e *debuginfo.Entry, attr dwarf.Attr) int {
	n, _ := e.Number(attr)
	return int(min(n, 8*maxSize))
}

func isComposite(e *debuginfo.Entry) bool {
	return e != nil && (e.Tag == dwarf.TagStructType || e.Tag == dwarf.TagClassType || e.Tag == dwarf.TagUnionType)
}

// convert returns the language's form of a type. A function is void.
func (b *Binary) convert(e *debuginfo.Entry, depth int) *types.Type {
	if e = underlying(e); e == nil || depth > maxDepth {
		return types.VoidType
	}
	if b.converted[e.Ref()] == nil {
		b.converted[e.Ref()] = b.convertAnew(e, depth+1)
	}
	return b.converted[e.Ref()]
}

func (b *Binary) convertAnew(e *debuginfo.Entry, depth int) *types.Type {
	size, encoding := number(e, dwarf.AttrByteSize), number(e, dwarf.AttrEncoding)
	switch {
	case e.Tag == dwarf.TagBaseType && encoding == encodingBoolean && size == 1:
		return types.BoolType
	case e.Tag == dwarf.TagBaseType && encoding == encodingFloat:
		return types.FloatOf(size)
	case e.Tag == dwarf.TagBaseType:
		return types.Integer(size, encoding == encodingSigned || encoding == encodingSignedChar)
	case e.Tag == dwarf.TagPointerType || e.Tag == dwarf.TagReferenceType || e.Tag == dwarf.TagRvalueReferenceType:
		return types.PointerTo(b.convert(e.Type(), depth), types.User).Linked(linkOf(e))
	case e.Tag == dwarf.TagUnspecifiedType: // nullptr_t
		return types.PointerTo(types.VoidType, types.User)
	case e.Tag == dwarf.TagPtrToMemberType:
		if member := underlying(e.Type()); member != nil && member.Tag == dwarf.TagSubroutineType {
			return types.ArrayOf(types.Int64, 2)
		}
		return types.Int64
	case e.Tag == dwarf.TagEnumerationType:
		return b.enum(e, size, depth)
	case e.Tag == dwarf.TagArrayType:
		return b.array(e, depth)
	case isComposite(e):
		e = b.definition(e)
		t := types.StructOf(compositeName(e), number(e, dwarf.AttrByteSize), func() []types.Field { return b.fields(e, 0) })
		if layout := stringLayoutOf(e); layout != nil {
			t = types.StructOf(t.Name, layout.size, t.Fields)
		}
		return t.Viewed(func() *types.View { return b.view(e) }).WithVirtualBases(func() []types.VirtualBase { return b.virtualBases(e, 0) })
	case e.Tag == dwarf.TagSubroutineType && inGo(e): // A func value points to its closure.
		return types.PointerTo(types.VoidType, types.User)
	}
	return types.VoidType
}

// definition returns the entry with the members of a struct that may be only declared.
func (b *Binary) definition(e *debuginfo.Entry) *debuginfo.Entry {
	if !e.Has(dwarf.AttrDeclaration) {
		return e
	}
	return cmp.Or(b.data.Definition(e), e)
}

func compositeName(e *debuginfo.Entry) string {
	keyword := "struct "
	if e.Tag == dwarf.TagUnionType {
		keyword = "union "
	}
	if name := e.Name(); name != "" {
		return keyword + name
	}
	// Types are compared by name, so an unnamed one is spelt by its members.
	text := keyword + "{"
	for _, member := range childrenWith(e, dwarf.TagMember) {
		text += " " + member.Name() + ";"
	}
	return text + " }"
}

func (b *Binary) enum(e *debuginfo.Entry, size, depth int) *types.Type {
	enum := &types.Enum{Name: e.Name()}
	for _, value := range childrenWith(e, dwarf.TagEnumerator) {
		n, _ := value.Number(dwarf.AttrConstValue)
		enum.Values = append(enum.Values, types.Enumerator{Name: value.Name(), Value: n})
	}
	if !slices.Contains([]int{1, 2, 4, 8}, size) {
		return types.Integer(size, false)
	}
	return types.EnumOf(enum, size, b.convert(e.Type(), depth).Signed)
}

func lengths(array *debuginfo.Entry) (lengths []int) {
	for _, dimension := range childrenWith(array, dwarf.TagSubrangeType) {
		n, counted := dimension.Number(dwarf.AttrCount)
		if last, ok := dimension.Number(dwarf.AttrUpperBound); ok && !counted && dimension.Follow(dwarf.AttrUpperBound) == nil {
			n = last + 1
		}
		lengths = append(lengths, int(min(n, maxSize)))
	}
	return lengths[:min(len(lengths), maxDepth)]
}

func (b *Binary) array(e *debuginfo.Entry, depth int) *types.Type {
	element := underlying(e.Type())
	t := b.convert(element, depth)
	isText := element != nil && element.Name() == "char" && !isVector(e)
	if padded := number(e, dwarf.AttrByteSize); isVector(e) && padded > 0 && t.Size > 0 { // as one of three elements is
		return types.ArrayOf(t, padded/t.Size)
	}
	for _, n := range slices.Backward(lengths(e)) {
		switch {
		case n > maxSize/max(t.Size, 1):
			return types.VoidType
		case isText && n > 0:
			t = types.StringOf(n)
		default:
			t = types.ArrayOf(t, n)
		}
		isText = false
	}
	return t
}

// fields lists a struct's members. Those of its base classes and nameless members are lifted into it.
func (b *Binary) fields(e *debuginfo.Entry, depth int) (fields []types.Field) {
	// A struct that contains itself, twice, would otherwise take 2^depth steps.
	const maxLifted = 12
	for member := range e.Children() {
		offset, placed := member.Number(dwarf.AttrDataMemberLoc)
		virtual := !placed && member.Has(dwarf.AttrDataMemberLoc)
		if member.Tag != dwarf.TagMember && member.Tag != dwarf.TagInheritance || member.Has(dwarf.AttrDeclaration) || virtual || offset > maxSize {
			continue
		}
		name, of := member.Name(), underlying(member.Type())
		if name != "" {
			fields = append(fields, place(member, types.Field{Name: name, Type: b.convert(of, 0), Offset: int(offset)}))
		} else if isComposite(of) && depth < maxLifted && of.Ref() != e.Ref() {
			for _, lifted := range b.fields(b.definition(of), depth+1) {
				lifted.Offset += int(offset)
				fields = append(fields, lifted)
			}
		}
	}
	// A class's own member hides one of its base's, which comes earlier.
	own := map[string]int{}
	for i, f := range fields {
		own[f.Name] = i
	}
	i := -1
	return slices.DeleteFunc(fields, func(f types.Field) bool { i++; return own[f.Name] != i })
}

// virtualBases lists those of a class, and of its other bases.
func (b *Binary) virtualBases(e *debuginfo.Entry, depth int) (bases []types.VirtualBase) {
	const deepest = 8
	for _, base := range childrenWith(e, dwarf.TagInheritance) {
		of := underlying(base.Type())
		if slot, isVirtual := base.VirtualBaseSlot(); isVirtual {
			bases = append(bases, types.VirtualBase{Type: b.convert(of, 0), Slot: int(slot)})
		} else if isComposite(of) && depth < deepest && len(bases) < maxDepth {
			for _, inherited := range b.virtualBases(b.definition(of), depth+1) {
				inherited.Offset += number(base, dwarf.AttrDataMemberLoc)
				bases = append(bases, inherited)
			}
		}
	}
	return bases
}

// place fills in where a bitfield lies.
func place(member *debuginfo.Entry, f types.Field) types.Field {
	if f.Bits = min(number(member, dwarf.AttrBitSize), 64); f.Bits == 0 {
		return f
	}
	position := 8*f.Offset + number(member, dwarf.AttrDataBitOffset)
	// Before DWARF 4, bits were counted from the top of their storage unit.
	if fromTop, old := member.Number(dwarf.AttrBitOffset); old {
		position += 8*cmp.Or(number(member, dwarf.AttrByteSize), f.Type.Size) - int(int16(fromTop)) - f.Bits
	}
	f.Offset, f.BitOffset = max(position, 0)/8, max(position, 0)%8
	return f
}
