package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"iter"
	"slices"

	"sonde/usym/internal/wire"
)

const (
	attrMIPSLinkageName dwarf.Attr = 0x2007
	// maxOrigins bounds a chain of entries that each complete the next.
	maxOrigins = 8
)

// Entry is one debugging information entry.
type Entry struct {
	Tag dwarf.Tag

	unit *unit
	// position is relative to the unit.
	position uint64
	depth    int
	fields   []field
}

// Ref identifies an entry, and is comparable.
type Ref struct {
	data   *Data
	offset uint64
}

// Ref returns the entry's identity.
func (e *Entry) Ref() Ref { return Ref{e.unit.data, e.unit.offset + e.position} }

// Entry reads the entry, or returns nil.
func (r Ref) Entry() *Entry {
	if r.data == nil {
		return nil
	}
	u := r.data.unitHolding(r.offset)
	if u == nil {
		return nil
	}
	return u.entryAt(r.offset - u.offset)
}

func (u *unit) entryAt(position uint64) *Entry {
	c, e := u.cursor(position), &Entry{}
	if !c.decode(e) || e.Tag == 0 {
		return nil
	}
	return e
}

func (e *Entry) clone() *Entry {
	c := *e
	c.fields = slices.Clone(e.fields)
	return &c
}

// Unit returns the root entry of the entry's compilation unit.
func (e *Entry) Unit() *Entry { return &e.unit.root }

// Children lists the entries directly below this one.
func (e *Entry) Children() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for below := range e.descendants() {
			if below.depth == 1 && !yield(below.clone()) {
				return
			}
		}
	}
}

func (e *Entry) field(attr dwarf.Attr) *field {
	for i := range e.fields {
		if e.fields[i].attr == attr {
			return &e.fields[i]
		}
	}
	return nil
}

// Number returns a constant, flag or section offset. Signed ones are sign-extended.
func (e *Entry) Number(attr dwarf.Attr) (uint64, bool) {
	f := e.field(attr)
	if f == nil {
		return 0, false
	}
	if f.bytes == nil {
		return f.number, true
	}
	// DWARF 2 gives a member's offset as an expression.
	const plusConstant = 0x23
	d := wire.Decoder{Data: f.bytes}
	if d.Byte() != plusConstant {
		return 0, false
	}
	return d.ULEB(), !d.More()
}

// Has reports whether the entry itself has an attribute.
func (e *Entry) Has(attr dwarf.Attr) bool { return e.field(attr) != nil }

// either returns the standard attribute if the entry has it, and else its forerunner.
func (e *Entry) either(standard, older dwarf.Attr) dwarf.Attr {
	if e.Has(standard) {
		return standard
	}
	return older
}

// Text returns a string attribute, or "".
func (e *Entry) Text(attr dwarf.Attr) string {
	if f := e.field(attr); f != nil {
		return e.unit.text(f)
	}
	return ""
}

// Follow returns the entry that an attribute refers to, or nil.
func (e *Entry) Follow(attr dwarf.Attr) *Entry {
	to := e.follow(attr)
	if to != nil && to.Has(dwarf.AttrSignature) { // It stands in for a type that has a unit of its own.
		return cmp.Or(to.follow(dwarf.AttrSignature), to)
	}
	return to
}

func (e *Entry) follow(attr dwarf.Attr) *Entry {
	if f := e.field(attr); f != nil && f.isWithinUnit() {
		return e.unit.entryAt(f.number)
	}
	return e.reference(attr).Entry()
}

func (f *field) isWithinUnit() bool {
	return f.form == formRef1 || f.form == formRef2 || f.form == formRef4 || f.form == formRef8 || f.form == formRefUdata
}

// reference is follow without reading the entry.
func (e *Entry) reference(attr dwarf.Attr) Ref {
	switch f := e.field(attr); {
	case f == nil:
	case f.isWithinUnit():
		return Ref{e.unit.data, e.unit.offset + f.number}
	case f.form == formRefAddr:
		return Ref{e.unit.data, f.number}
	case f.form == formRefSig8:
		return e.unit.data.typeWithSignature(f.number)
	case f.form == formGNURefAlt, f.form == formRefSup4, f.form == formRefSup8:
		return Ref{e.unit.data.other(), f.number}
	}
	return Ref{}
}

// Origin returns the nearest entry with an attribute among this one and those
// that it is an instance or the definition of. Without any, it is this one.
func (e *Entry) Origin(attr dwarf.Attr) *Entry {
	for i, at := 0, e; i < maxOrigins && at != nil; i++ {
		if at.Has(attr) {
			return at
		}
		if at.Has(dwarf.AttrAbstractOrigin) {
			at = at.Follow(dwarf.AttrAbstractOrigin)
		} else {
			at = at.Follow(dwarf.AttrSpecification)
		}
	}
	return e
}

// Name returns the entry's name in the source, or "".
func (e *Entry) Name() string { return e.Origin(dwarf.AttrName).Text(dwarf.AttrName) }

// Type returns the entry's type, or nil for void.
func (e *Entry) Type() *Entry { return e.Origin(dwarf.AttrType).Follow(dwarf.AttrType) }

// Symbol returns a function's name as the linker would know it.
func (e *Entry) Symbol() string {
	for _, attr := range []dwarf.Attr{dwarf.AttrLinkageName, attrMIPSLinkageName} {
		if name := e.Origin(attr).Text(attr); name != "" {
			return name
		}
	}
	return e.Name()
}

func (e *Entry) address(attr dwarf.Attr) (uint64, bool) {
	switch f := e.field(attr); {
	case f != nil && f.form == formAddr:
		return f.number, true
	case f != nil && f.form == formAddrx:
		return e.unit.indexedAddress(f.number), true
	}
	return 0, false
}
