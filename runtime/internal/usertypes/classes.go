package usertypes

import (
	"debug/dwarf"
	"slices"
	"strings"

	"sonde/lang/types"
	"sonde/usym/debuginfo"
)

// copying is how an argument of a type is handed over. The greater of two parts decides for the whole.
type copying uint8

const (
	byValue copying = iota
	unknownCopying
	// byAddress is for a C++ class that cannot be copied bit by bit. The caller passes the address of a copy.
	byAddress
)

const (
	passByReference = 4 // a class's DW_AT_calling_convention
	// defaultedInClass marks a method that may be trivial. One that is defaulted where it is defined is not.
	defaultedInClass = 1

	attrGNUVector dwarf.Attr = 0x2107
)

func isVector(e *debuginfo.Entry) bool { return e.Has(attrGNUVector) }

// parts lists the base classes and the members that take room in a struct.
func parts(e *debuginfo.Entry) (all []*debuginfo.Entry) {
	for part := range e.Children() {
		if (part.Tag == dwarf.TagMember || part.Tag == dwarf.TagInheritance) && !part.Has(dwarf.AttrDeclaration) {
			all = append(all, part)
		}
	}
	return all
}

func (b *Binary) placeOf(part *debuginfo.Entry) types.Field {
	return place(part, types.Field{Type: b.convert(part.Type(), 0), Offset: number(part, dwarf.AttrDataMemberLoc)})
}

// remembered works something out once for each type. A type that contains itself meets meanwhile.
func remembered[T any](known map[debuginfo.Ref]T, e *debuginfo.Entry, meanwhile T, find func() T) T {
	if _, ok := known[e.Ref()]; !ok {
		known[e.Ref()] = meanwhile
		known[e.Ref()] = find()
	}
	return known[e.Ref()]
}

// copying follows the Itanium C++ ABI. Clang states the answer. For GCC it follows from the
// methods of the class and of its parts.
func (b *Binary) copying(e *debuginfo.Entry, depth int) copying {
	switch e = underlying(e); {
	case e == nil, depth > maxDepth:
		return unknownCopying
	case e.Tag == dwarf.TagArrayType:
		return b.copying(e.Type(), depth+1)
	case !isComposite(e):
		return byValue
	}
	e = b.definition(e)
	switch stated, ok := e.Number(dwarf.AttrCalling); {
	case ok && stated == passByReference:
		return byAddress
	case ok:
		return byValue
	case stringLayoutOf(e) != nil:
		return byAddress
	case e.Has(dwarf.AttrDeclaration):
		return unknownCopying
	}
	return remembered(b.copyings, e, unknownCopying, func() copying {
		way := copyingByMethods(e)
		for _, part := range parts(e) {
			way = max(way, b.copying(part.Type(), depth+1))
		}
		return way
	})
}

func copyingByMethods(class *debuginfo.Entry) (way copying) {
	name, _, _ := strings.Cut(class.Name(), "<")
	var deleted, usable bool
	// Strict DWARF before 5 does not tell a defaulted method from one that is written out.
	written := byAddress
	if c := compilerOf(class); c.clang > 0 || slices.Contains(c.flags, "-gstrict-dwarf") {
		written = unknownCopying
	}
	for method := range class.Children() {
		if method.Has(dwarf.AttrVirtuality) { // which may also be a base class
			return byAddress
		}
		if method.Tag != dwarf.TagSubprogram {
			continue
		}
		given := childrenWith(method, dwarf.TagFormalParameter)
		var from dwarf.Tag
		if len(given) > 1 {
			from = referenceTo(class, given[1].Type())
		}
		called, isDeleted := method.Name(), method.Has(dwarf.AttrDeleted)
		isTrivial := isDeleted || number(method, dwarf.AttrDefaulted) == defaultedInClass
		switch {
		case called == "~"+name && !isTrivial:
			way = max(way, written)
		case called == "operator=" && from == dwarf.TagRvalueReferenceType: // That deletes the implicit copy constructor.
			deleted = true
		case called != name || from == 0:
		case len(given) > 2: // It copies only if the others have defaults, which are not recorded.
			way = max(way, unknownCopying)
		case !isTrivial:
			way = max(way, written)
		default:
			deleted, usable = deleted || isDeleted, usable || !isDeleted
		}
	}
	if deleted && !usable {
		return byAddress
	}
	return way
}

// referenceTo returns the tag of a type that is a reference to the class, or 0.
func referenceTo(class, e *debuginfo.Entry) dwarf.Tag {
	if e = underlying(e); e == nil || e.Tag != dwarf.TagReferenceType && e.Tag != dwarf.TagRvalueReferenceType {
		return 0
	}
	if source := underlying(e.Type()); source == nil || source.Name() != class.Name() {
		return 0
	}
	return e.Tag
}

// alignment returns that of a type. Packing is not recorded, so a struct counts as packed if its size or an offset shows that it is.
func (b *Binary) alignment(e *debuginfo.Entry, depth int) int {
	if e == nil || depth > maxDepth {
		return 1
	}
	if isComposite(e) {
		e = b.definition(e)
	}
	size := b.convert(e, 0).Size
	switch stated := number(e, dwarf.AttrAlignment); {
	case stated > 0:
		return stated
	case underlying(e) != e, e.Tag == dwarf.TagArrayType && !isVector(e):
		return b.alignment(e.Type(), depth+1)
	case e.Tag == dwarf.TagPtrToMemberType:
		return word
	case number(e, dwarf.AttrEncoding) == encodingComplex, number(e, dwarf.AttrEncoding) == encodingComplexInteger:
		return max(size/2, 1)
	case !isComposite(e):
		return max(size, 1)
	}
	return b.alignmentOfMembers(e, depth)
}

// alignmentOfMembers leaves out what is asked of the struct as a whole.
func (b *Binary) alignmentOfMembers(e *debuginfo.Entry, depth int) int {
	size := b.convert(e, 0).Size
	return remembered(b.alignments, e, 1, func() int {
		widest, demanded, packed := 1, 1, false
		for _, part := range parts(e) {
			align, f := b.alignment(part.Type(), depth+1), b.placeOf(part)
			packed = packed || f.Bits == 0 && f.Offset%align != 0 || size%align != 0
			widest, demanded = max(widest, align), max(demanded, number(part, dwarf.AttrAlignment))
		}
		if packed {
			return demanded
		}
		return max(widest, demanded)
	})
}
