package usertypes

// This file recognises the structs that stand for something else in their languages: see types.View.
//
// A library's type is known by the start of its path. Its parts are found by their names, however deep they lie,
// since libraries wrap them in ways that change from release to release.

import (
	"debug/dwarf"
	"slices"
	"strings"

	"sonde/lang/types"
	"sonde/usym/debuginfo"
	"sonde/usym/elffile"
)

// A libraryType says where one type keeps what a view needs.
type libraryType struct {
	path string
	kind types.ViewKind
	// first names the address, or what an optional value holds. second names the length, the end, the flag of an
	// optional value, or the member of a Handle's target that is its value. Each lists the names that are in use.
	first, second string
}

// Each library's inline namespace is left out of the paths.
var libraryTypes = []libraryType{
	{"std::basic_string_view<char,", types.Text, "_M_str __data __data_", "_M_len __size __size_"},
	{"std::vector<", types.Sequence, "_M_start __begin_", "_M_finish __end_"},
	{"std::optional<", types.Choice, "_M_value __val_", "_M_engaged __engaged_"},
	{"std::unique_ptr<", types.Handle, "_M_head_impl __value_ __ptr_", ""},
	{"std::shared_ptr<", types.Handle, "_M_ptr __ptr_", ""},
	{"std::weak_ptr<", types.Handle, "_M_ptr __ptr_", ""},

	{"&str", types.Text, "data_ptr", "length"},
	{"&mut str", types.Text, "data_ptr", "length"},
	{"alloc::boxed::Box<str", types.Text, "data_ptr", "length"},
	{"alloc::string::String", types.Text, "pointer", "len"},
	{"std::path::PathBuf", types.Text, "pointer", "len"},
	{"&[", types.Sequence, "data_ptr", "length"},
	{"&mut [", types.Sequence, "data_ptr", "length"},
	{"alloc::boxed::Box<[", types.Sequence, "data_ptr", "length"},
	{"alloc::vec::Vec<", types.Sequence, "pointer", "len"},
	{"alloc::rc::Rc<", types.Handle, "pointer", "value"},
	{"alloc::sync::Arc<", types.Handle, "pointer", "data"},
}

var inlineNamespaces = strings.NewReplacer("std::__cxx11::", "std::", "std::__1::", "std::", "std::__ndk1::", "std::")

// A stringLayout is that of one library's std::string. Its ABI fixes it, and Clang often leaves it out of the debug information.
type stringLayout struct {
	path string
	size int
	view types.View
}

var characters = types.PointerTo(types.Uint8, types.User)

var stringLayouts = []stringLayout{
	{"std::__cxx11::basic_string<char,", 32, types.View{Address: types.Field{Type: characters}, Length: types.Field{Type: types.Uint64, Offset: 8}}},
	{"std::__1::basic_string<char,", 24, types.View{
		Address: types.Field{Type: characters, Offset: 16}, Length: types.Field{Type: types.Uint64, Offset: 8},
		Short: &types.ShortText{
			IsLong: types.Field{Type: types.Uint8, Bits: 1}, Length: types.Field{Type: types.Uint8, BitOffset: 1, Bits: 7},
			Characters: types.Field{Type: types.ArrayOf(types.Uint8, 23), Offset: 1},
		},
	}},
}

// stringLayoutOf returns that of a std::string with the usual allocator, or nil.
func stringLayoutOf(e *debuginfo.Entry) *stringLayout {
	if name := e.Name(); !strings.HasPrefix(name, "basic_string<char,") || !strings.Contains(name, "::allocator<char>") {
		return nil
	}
	for i, layout := range stringLayouts {
		if strings.HasPrefix(e.Path(), layout.path) {
			return &stringLayouts[i]
		}
	}
	return nil
}

// linkOf takes a pointer or a reference.
func linkOf(e *debuginfo.Entry) types.Link {
	switch name := e.Name(); {
	case e.Tag != dwarf.TagPointerType, strings.HasPrefix(name, "&"):
		return types.Reference
	case strings.HasPrefix(name, "alloc::boxed::Box<"):
		return types.Box
	}
	return types.PlainPointer
}

// view returns that of a struct, or nil.
func (b *Binary) view(e *debuginfo.Entry) *types.View {
	if inGo(e) {
		return b.goView(e)
	}
	if layout := stringLayoutOf(e); layout != nil {
		return &layout.view
	}
	if parts := childrenWith(e, dwarf.TagVariantPart); len(parts) == 1 {
		return b.rustEnum(e, parts[0])
	}
	name, path := e.Name(), ""
	for _, row := range libraryTypes {
		// A path takes reading the whole unit, so the name comes first.
		if !strings.HasPrefix(name, row.path) && !strings.HasPrefix(name, debuginfo.LastName(row.path)) {
			continue
		}
		if path == "" {
			path = inlineNamespaces.Replace(e.Path())
		}
		if rest, ok := strings.CutPrefix(path, row.path); ok && (rest == "" || strings.ContainsAny(row.path, "<[")) {
			return b.libraryView(e, row)
		}
	}
	return nil
}

func (b *Binary) libraryView(e *debuginfo.Entry, row libraryType) *types.View {
	isPointer := func(t *types.Type) bool { return t.Kind == types.Pointer }
	if row.kind == types.Choice {
		held, flag := b.find(e, row.first, nil), b.find(e, row.second, (*types.Type).IsScalar)
		if held.Type == nil || flag.Type == nil {
			return nil
		}
		return &types.View{Kind: row.kind, IsOptional: true, Tag: flag, Variants: []types.Variant{{Name: "nullopt"}, {IsDefault: true, Payload: held}}}
	}
	view := &types.View{Kind: row.kind, Address: b.find(e, row.first, isPointer)}
	if view.Address.Type == nil {
		return nil
	}
	elem := view.Address.Type.Elem
	if row.kind == types.Handle {
		if view.Target.Type, view.ShowsTarget = elem, row.second != ""; view.ShowsTarget {
			view.Target, _ = elem.Field(row.second)
		}
		if view.Target.Type == nil {
			return nil
		}
		return view
	}
	if view.Length = b.find(e, row.second, (*types.Type).IsScalar); view.Length.Type == nil {
		return nil
	}
	// Rust's Vec points to bytes, and has its type of element as a parameter.
	if given := childrenWith(e, dwarf.TagTemplateTypeParameter); row.first == "pointer" && len(given) > 0 {
		elem = b.convert(given[0].Type(), 0)
	}
	view.Address.Type = types.PointerTo(elem, types.User)
	return view
}

// find returns the member of a struct that has one of some names, and lies least deep. fits, unless nil, tests its type.
func (b *Binary) find(e *debuginfo.Entry, names string, fits func(*types.Type) bool) types.Field {
	type part struct {
		*debuginfo.Entry
		offset int
	}
	wanted, size := strings.Fields(names), number(e, dwarf.AttrByteSize)
	queue := []part{{e, 0}}
	for steps := 0; len(queue) > 0 && steps < maxShapeSteps; steps, queue = steps+1, queue[1:] {
		for _, member := range parts(queue[0].Entry) {
			f := b.placeOf(member)
			if f.Offset += queue[0].offset; slices.Contains(wanted, member.Name()) && (fits == nil || fits(f.Type)) && f.Offset+f.Type.Size <= size {
				return f
			}
			if of := underlying(member.Type()); isComposite(of) {
				queue = append(queue, part{b.definition(of), f.Offset})
			}
		}
	}
	return types.Field{}
}

// rustEnum reads DWARF's own description of variants. Each is a struct as large as the whole, with only its own members.
func (b *Binary) rustEnum(e, part *debuginfo.Entry) *types.View {
	view, size := &types.View{Kind: types.Choice}, number(e, dwarf.AttrByteSize)
	if tag := part.Follow(dwarf.AttrDiscr); tag != nil {
		if view.Tag = b.placeOf(tag); !view.Tag.Type.IsScalar() || view.Tag.Offset+view.Tag.Type.Size > size {
			return nil
		}
		view.Tag.Type = types.Integer(view.Tag.Type.Size, false)
	}
	for _, described := range childrenWith(part, dwarf.TagVariant) {
		members := childrenWith(described, dwarf.TagMember)
		if len(members) != 1 {
			return nil
		}
		tag, hasTag := described.Number(dwarf.AttrDiscrValue)
		v := types.Variant{Name: members[0].Name(), IsDefault: !hasTag || view.Tag.Type == nil, Payload: b.placeOf(members[0])}
		if !v.IsDefault {
			v.Tag = tag & (1<<(8*view.Tag.Type.Size) - 1)
		}
		switch fields := v.Payload.Type.Fields(); {
		case len(fields) == 0:
			v.Payload = types.Field{}
		case fields[0].Name != "__0":
			v.Form = types.NamedValues
		case len(fields) > 1:
			v.Form = types.NumberedValues
		default:
			v.Payload.Type, v.Payload.Offset = fields[0].Type, v.Payload.Offset+fields[0].Offset
		}
		if v.Payload.Type != nil && v.Payload.Offset+v.Payload.Type.Size > size {
			return nil
		}
		view.Variants = append(view.Variants, v)
	}
	view.IsOptional = strings.HasPrefix(e.Name(), "Option<") && len(view.Variants) == 2 &&
		(view.Variants[0].Payload.Type == nil) != (view.Variants[1].Payload.Type == nil)
	return view
}

func (b *Binary) goView(e *debuginfo.Entry) *types.View {
	fields := b.convert(e, 0).Fields()
	if len(fields) < 2 || fields[0].Type.Kind != types.Pointer || !fields[1].Type.IsScalar() || fields[0].Offset != 0 || fields[1].Offset != word || number(e, dwarf.AttrByteSize) < 2*word {
		return nil
	}
	switch kind, name := number(e, attrGoKind), e.Name(); {
	case kind == kindString:
		return &types.View{Kind: types.Text, IsString: true, Address: fields[0], Length: fields[1]}
	case kind == kindSlice:
		return &types.View{Kind: types.Sequence, Address: fields[0], Length: fields[1]}
	case name == "runtime.iface" || name == "runtime.eface":
		start, end := b.symbolsNamed((*elffile.File).Lookup, "runtime.types"), b.symbolsNamed((*elffile.File).Lookup, "runtime.etypes")
		if start != nil && end != nil && start[0].Address < end[0].Address {
			table := types.GoTypes{Start: start[0].Address, End: end[0].Address, Relocatable: b.isRelocatable()}
			return &types.View{Kind: types.Interface, Address: fields[0], IsIndirect: name == "runtime.iface", Table: table}
		}
	}
	return nil
}
