package debuginfo

import (
	"debug/dwarf"
	"iter"
	"sort"

	"sonde/usym/internal/wire"
)

const (
	// maxUnitBytes bounds the units that are kept decoded. Past it, all are dropped.
	maxUnitBytes               = 96 << 20
	maxUnits, maxAbbreviations = 1 << 20, 1 << 16
)

// The kinds of unit in DWARF 5 whose headers have further fields.
const (
	unitType      = 2
	unitSkeleton  = 4
	unitSplit     = 5
	unitSplitType = 6
)

// encoding is what the size of a value depends on.
type encoding struct {
	version                 uint64
	offsetSize, addressSize uint64
}

// unit is one compilation unit.
type unit struct {
	encoding
	data *Data
	// offset is where the unit starts in .debug_info, and bytes starts there too.
	offset        uint64
	bytes         []byte
	abbreviations map[uint64]*abbreviation
	root          Entry
	// id ties a skeleton to its split unit.
	id uint64
	// contribution has where a unit of a .dwp file starts in the other sections.
	contribution contribution

	// The bases of the unit's parts of other sections, and of its addresses.
	stringsBase, addressesBase, rangesBase, locationsBase, lowPC uint64

	functions *spans
	lines     *lineTable
	// scopeNames has the namespaces and classes around each type that is only declared, by its position.
	scopeNames map[uint64]scopeName
	callees    map[Ref]bool
	// paths has what Path puts before the names of entries, by their positions.
	paths map[uint64]string
}

type abbreviation struct {
	tag         dwarf.Tag
	hasChildren bool
	// fields are blank, but for the value of an implicit constant.
	fields []field
}

// findNextUnit extends starts by one, and reports whether there was a unit.
func (d *Data) findNextUnit() bool {
	for last := len(d.starts) - 1; last < maxUnits; {
		start := d.starts[last]
		header := wire.Decoder{Data: d.readInfo(start, 12)}
		length, _ := initialLength(&header)
		if end := start + uint64(header.Pos) + length; !header.Failed && length != 0 && end > start && end>>partShift == start>>partShift {
			d.starts = append(d.starts, end)
			return true
		}
		next := start>>partShift + 1
		if next >= uint64(len(d.info)) {
			break
		}
		d.starts[last] = next << partShift
	}
	return false
}

func (d *Data) unitOffsets() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := 0; i+1 < len(d.starts) || d.findNextUnit(); i++ {
			if !yield(d.starts[i]) {
				return
			}
		}
	}
}

// allUnits lists the units of the file, each with the entries that a split file has for it.
func (d *Data) allUnits() iter.Seq[*unit] {
	return func(yield func(*unit) bool) {
		for offset := range d.unitOffsets() {
			if u := d.unitAt(offset); u != nil && !yield(u.full()) {
				return
			}
		}
	}
}

// unitHolding returns the unit in which an offset lies, or nil.
func (d *Data) unitHolding(offset uint64) *unit {
	for d.starts[len(d.starts)-1] <= offset {
		if !d.findNextUnit() {
			return nil
		}
	}
	return d.unitAt(d.starts[sort.Search(len(d.starts), func(i int) bool { return d.starts[i] > offset })-1])
}

// unitAt returns the unit that starts at an offset, or nil.
func (d *Data) unitAt(offset uint64) *unit {
	u, known := d.units[offset]
	if known {
		return u
	}
	if d.unitBytes > maxUnitBytes {
		d.units, d.unitBytes = map[uint64]*unit{}, 0
	}
	if u = d.readUnit(offset, ^uint64(0)); u != nil {
		const perAbbreviation = 400
		d.unitBytes += len(u.bytes) + perAbbreviation*len(u.abbreviations)
	}
	d.units[offset] = u
	return u
}

// peekUnit is unitAt for a caller that wants only the root entry.
func (d *Data) peekUnit(offset uint64) *unit {
	if u := d.units[offset]; u != nil {
		return u
	}
	const enough = 4096
	if u := d.readUnit(offset, enough); u != nil {
		return u
	}
	return d.unitAt(offset)
}

// A header is the start of a unit.
type header struct {
	encoding
	// size is that of the whole unit, and rootAt is where its entries start.
	size, rootAt  uint64
	abbreviations uint64
	// id is that of a skeleton, a split unit or a type. typeAt is the position of a type unit's type.
	id, typeAt uint64
}

func (d *Data) readHeader(offset uint64) (h header, ok bool) {
	in := wire.Decoder{Data: d.readInfo(offset, 48)}
	length, offsetSize := initialLength(&in)
	h.size, h.offsetSize, h.version = uint64(in.Pos)+length, offsetSize, in.Unsigned(2)
	var kind byte
	if h.version >= 5 {
		kind, h.addressSize, h.abbreviations = in.Byte(), uint64(in.Byte()), in.Unsigned(offsetSize)
	} else if h.abbreviations, h.addressSize = in.Unsigned(offsetSize), uint64(in.Byte()); !in.Failed && d.info[offset>>partShift].onlyTypes {
		kind = unitType
	}
	switch kind {
	case unitSkeleton, unitSplit:
		h.id = in.Unsigned(8)
	case unitType, unitSplitType:
		h.id, h.typeAt = in.Unsigned(8), in.Unsigned(offsetSize)
	}
	h.rootAt = uint64(in.Pos)
	return h, !in.Failed && h.version >= 2 && h.version <= 5 && (h.addressSize == 4 || h.addressSize == 8)
}

// readUnit reads at most limit bytes of a unit. If that is not all of it, only the root is usable.
func (d *Data) readUnit(offset, limit uint64) *unit {
	h, ok := d.readHeader(offset)
	size := h.size
	u := &unit{encoding: h.encoding, data: d, offset: offset, id: h.id, bytes: d.readInfo(offset, min(size, limit))}
	if !ok || uint64(len(u.bytes)) <= h.rootAt {
		d.corrupt("a unit's header", offset)
		return nil
	}
	if d.split != nil {
		u.contribution = d.split.contributions[offset]
	}
	c := u.cursor(h.rootAt)
	var only uint64
	if size > limit {
		peek := c.Decoder
		only = peek.ULEB()
	}
	d.abbrev.scan(u.contribution.abbreviations+h.abbreviations, func(a *wire.Decoder) { u.abbreviations = readAbbreviations(a, only) })
	if !c.decode(&u.root) || u.root.Tag == 0 {
		if size <= limit {
			d.corrupt("a unit", offset)
		}
		return nil
	}
	if id, ok := u.root.Number(attrGNUDwoID); ok {
		u.id = id
	}
	if d.split != nil {
		u.setSplitBases()
		return u
	}
	u.stringsBase, _ = u.root.Number(dwarf.AttrStrOffsetsBase)
	u.addressesBase, _ = u.root.Number(u.root.either(dwarf.AttrAddrBase, attrGNUAddrBase))
	u.rangesBase, _ = u.root.Number(dwarf.AttrRnglistsBase)
	u.locationsBase, _ = u.root.Number(dwarf.AttrLoclistsBase)
	u.lowPC, _ = u.root.address(dwarf.AttrLowpc)
	return u
}

// readAbbreviations reads a unit's table, stopping early after the code until.
func readAbbreviations(d *wire.Decoder, until uint64) map[uint64]*abbreviation {
	// An abbreviation's fields can take no room in an entry, so their number bounds the work for each byte.
	const maxFields = 64
	table := map[uint64]*abbreviation{}
	for code := d.ULEB(); code != 0 && len(table) < maxAbbreviations; code = d.ULEB() {
		a := &abbreviation{tag: dwarf.Tag(d.ULEB()), hasChildren: d.Byte() != 0}
		for {
			f := field{attr: dwarf.Attr(d.ULEB()), form: form(d.ULEB())}
			if f.form == 0 {
				break
			}
			if f.form == formImplicitConst {
				f.number = uint64(d.SLEB())
			}
			if len(a.fields) <= maxFields {
				a.fields = append(a.fields, f)
			}
		}
		if len(a.fields) <= maxFields && !d.Failed {
			table[code] = a
		}
		if code == until {
			break
		}
	}
	return table
}

// cursor reads a unit's entries in order.
type cursor struct {
	wire.Decoder
	unit *unit
	// depth is how far the next entry lies below the first.
	depth int
}

func (u *unit) cursor(position uint64) cursor {
	return cursor{Decoder: wire.Decoder{Data: u.bytes, Pos: int(min(position, uint64(len(u.bytes))))}, unit: u}
}

// decode reads the next entry into e, reusing its memory. The mark that ends a list of children has tag zero.
func (c *cursor) decode(e *Entry) bool {
	e.unit, e.position, e.depth = c.unit, uint64(c.Pos), c.depth
	code := c.ULEB()
	if code == 0 {
		e.Tag, e.fields = 0, e.fields[:0]
		c.depth--
		return !c.Failed
	}
	a := c.unit.abbreviations[code]
	if a == nil {
		return false
	}
	e.Tag, e.fields = a.tag, append(e.fields[:0], a.fields...)
	for i := range e.fields {
		e.fields[i].decode(&c.Decoder, c.unit.encoding)
	}
	if a.hasChildren {
		c.depth++
	}
	return !c.Failed
}

// descendants lists everything below an entry, parents first. The same Entry is reused each time.
func (e *Entry) descendants() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		c := e.unit.cursor(e.position)
		var next Entry
		for c.decode(&next); c.depth > 0 && c.More(); {
			if !c.decode(&next) {
				e.unit.data.corrupt("an entry", e.unit.offset+next.position)
				return
			}
			if next.Tag != 0 && !yield(&next) {
				return
			}
		}
	}
}
