package ktypes

import "github.com/cilium/ebpf/btf"

// decode returns the type with an id. Every cycle of types passes through a named struct or
// union, whose members wait, so the recursion ends.
func (s *lazySpec) decode(id uint32) btf.Type {
	switch {
	case id == 0:
		return (*btf.Void)(nil)
	case id < s.firstID():
		return s.base.decode(id)
	case s.decoded[id] == nil:
		t := s.build(s.types[s.starts[id-s.firstID()]:])
		s.decoded[id] = t
	}
	return s.decoded[id]
}

func (s *lazySpec) build(r record) btf.Type {
	name, size := s.name(r), r.word(2)
	// Kinds without a size have a type in its place.
	target := func() btf.Type { return s.decode(size) }
	switch r.kind() {
	case kindInt:
		return &btf.Int{Name: name, Size: size, Encoding: btf.IntEncoding(r.word(3) >> 24 & 15)}
	case kindFloat:
		return &btf.Float{Name: name, Size: size}
	case kindPointer:
		return &btf.Pointer{Target: target()}
	case kindArray:
		return &btf.Array{Type: s.decode(r.word(3)), Index: s.decode(r.word(4)), Nelems: r.word(5)}
	case kindStruct:
		t := &btf.Struct{Name: name, Size: size}
		return s.withMembers(t, &t.Members, r)
	case kindUnion:
		t := &btf.Union{Name: name, Size: size}
		return s.withMembers(t, &t.Members, r)
	case kindEnum, kindEnum64:
		return &btf.Enum{Name: name, Size: size, Signed: r.flag(), Values: s.enumerators(r)}
	case kindForward:
		if r.flag() {
			return &btf.Fwd{Name: name, Kind: btf.FwdUnion}
		}
		return &btf.Fwd{Name: name, Kind: btf.FwdStruct}
	case kindTypedef:
		return &btf.Typedef{Name: name, Type: target()}
	case kindVolatile:
		return &btf.Volatile{Type: target()}
	case kindConst:
		return &btf.Const{Type: target()}
	case kindRestrict:
		return &btf.Restrict{Type: target()}
	case kindTypeTag:
		return &btf.TypeTag{Value: name, Type: target()}
	case kindFunc:
		return &btf.Func{Name: name, Type: target(), Linkage: btf.FuncLinkage(r.count())}
	case kindPrototype:
		t := &btf.FuncProto{Return: target()}
		for i := range r.count() {
			t.Params = append(t.Params, btf.FuncParam{Name: s.name(r.item(i)), Type: s.decode(r.item(i).word(1))})
		}
		return t
	case kindVariable:
		return &btf.Var{Name: name, Type: target(), Linkage: btf.VarLinkage(r.word(3))}
	}
	return (*btf.Void)(nil) // sections and declarations' tags, which nothing here asks for
}

func (s *lazySpec) withMembers(t btf.Type, members *[]btf.Member, r record) btf.Type {
	fill := func() {
		for i := range r.count() {
			item := r.item(i)
			member := btf.Member{Name: s.name(item), Type: s.decode(item.word(1)), Offset: btf.Bits(item.word(2))}
			if r.flag() {
				member.Offset, member.BitfieldSize = member.Offset&0xffffff, member.Offset>>24
			}
			*members = append(*members, member)
		}
	}
	if t.TypeName() == "" {
		fill()
	} else {
		s.shallow[t] = fill
	}
	return t
}

func (s *lazySpec) enumerators(r record) []btf.EnumValue {
	values := make([]btf.EnumValue, r.count())
	for i := range values {
		item := r.item(i)
		value := uint64(item.word(1))
		if r.kind() == kindEnum64 {
			value |= uint64(item.word(2)) << 32
		} else if r.flag() {
			value = uint64(int32(value))
		}
		values[i] = btf.EnumValue{Name: s.name(item), Value: value}
	}
	return values
}
