package debuginfo

import (
	"debug/dwarf"
	"hash/maphash"
	"iter"
)

// Key names a type or an enumerator. Classes count as structs.
type Key struct {
	Tag  dwarf.Tag
	Name string
}

// A scopeName stands for the names of the namespaces, classes and functions around an entry. It is zero at the top.
type scopeName uint64

type qualifiedKey struct {
	Key
	scope scopeName
}

var scopeSeed = maphash.MakeSeed()

// names has the first definition of each name, in any scope and in each.
type names struct {
	plain     map[Key]Ref
	qualified map[qualifiedKey]Ref
}

// Lookup returns the first definition of a struct, union, enum or typedef, or
// the enum that has an enumerator, or nil. Its first call reads every unit.
func (d *Data) Lookup(key Key) *Entry { return d.allNames().plain[key].Entry() }

// Definition returns the definition of a struct or union that is only declared, or nil. Its first call reads every unit.
func (d *Data) Definition(declared *Entry) *Entry {
	u := declared.unit
	if u.scopeNames == nil {
		u.scopeNames = map[uint64]scopeName{}
		for e, scope := range u.scoped() {
			if scope != 0 && e.Has(dwarf.AttrDeclaration) && keyOf(e).Tag != 0 {
				u.scopeNames[e.position] = scope
			}
		}
	}
	return d.allNames().qualified[qualifiedKey{keyOf(declared), u.scopeNames[declared.position]}].Entry()
}

func (d *Data) allNames() *names {
	if d.names == nil {
		d.names = &names{map[Key]Ref{}, map[qualifiedKey]Ref{}}
		seen := map[*Data]bool{}
		for _, file := range []*Data{d, d.other()} {
			d.names.addFile(file, seen)
		}
	}
	return d.names
}

// addFile adds the names of a file, and of the split files that it leads to.
func (n *names) addFile(d *Data, seen map[*Data]bool) {
	if d == nil || seen[d] {
		return
	}
	seen[d] = true
	for offset := range d.unitOffsets() {
		if u := d.unitAt(offset); u != nil {
			n.addUnit(u)
			n.addFile(u.full().data, seen)
		}
	}
}

func (n *names) addUnit(u *unit) {
	var enum Ref
	declaredIn := map[uint64]scopeName{}
	for e, scope := range u.scoped() {
		key, ref := keyOf(e), e.Ref()
		switch key.Tag {
		case dwarf.TagEnumerationType:
			enum = ref
		case dwarf.TagEnumerator:
			ref = enum
		}
		if key.Name == "" || e.Has(dwarf.AttrSignature) {
			continue
		}
		if e.Has(dwarf.AttrDeclaration) {
			declaredIn[e.position] = scope
			continue
		}
		if declaration, apart := e.Number(dwarf.AttrSpecification); apart {
			scope = declaredIn[declaration]
		}
		if n.plain[key].data == nil {
			n.plain[key] = ref
		}
		if full := (qualifiedKey{key, scope}); (key.Tag == dwarf.TagStructType || key.Tag == dwarf.TagUnionType) && n.qualified[full].data == nil {
			n.qualified[full] = ref
		}
	}
}

// keyOf returns the zero Key for an entry that is neither a named type nor an enumerator.
func keyOf(e *Entry) Key {
	switch e.Tag {
	case dwarf.TagClassType:
		return Key{dwarf.TagStructType, e.Name()}
	case dwarf.TagStructType, dwarf.TagUnionType, dwarf.TagEnumerationType, dwarf.TagEnumerator, dwarf.TagTypedef:
		return Key{e.Tag, e.Name()}
	}
	return Key{}
}

// scoped lists the unit's entries, each with its scope. The same Entry is reused each time.
func (u *unit) scoped() iter.Seq2[*Entry, scopeName] {
	return func(yield func(*Entry, scopeName) bool) {
		// inside[i] is the scope of the entries at depth i+1.
		inside := []scopeName{0}
		for e := range u.root.descendants() {
			inside = inside[:min(e.depth, len(inside))]
			scope := inside[len(inside)-1]
			if !yield(e, scope) {
				return
			}
			switch e.Tag {
			case dwarf.TagNamespace, dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType:
				scope = scopeName(maphash.Comparable(scopeSeed, qualifiedKey{Key{Name: e.Name()}, scope}))
			case dwarf.TagSubprogram: // Its types are its own.
				scope = scopeName(maphash.Comparable(scopeSeed, e.Ref()))
			}
			inside = append(inside, scope)
		}
	}
}

// typeWithSignature finds a type that -fdebug-types-section has put in a unit of its own.
func (d *Data) typeWithSignature(signature uint64) Ref {
	if d.signatures == nil {
		d.signatures = map[uint64]Ref{}
		for offset := range d.unitOffsets() {
			if h, ok := d.readHeader(offset); ok && h.typeAt != 0 {
				d.signatures[h.id] = Ref{d, offset + h.typeAt}
			}
		}
	}
	return d.signatures[signature]
}
