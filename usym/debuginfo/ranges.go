package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"slices"
	"sort"
	"unsafe"

	"sonde/usym/internal/wire"
)

// maxSpans bounds one table: entries can share a list of ranges, which multiplies it.
const maxSpans = 1 << 22

// span is a range of addresses, and what it belongs to.
type span struct {
	start, end uint64
	owner      uint64
	// reach is the highest end so far in a sorted table.
	reach uint64
}

// spans finds the owners of an address among ranges that may overlap.
type spans []span

// add leaves out code that the linker discarded, which it gives the address 0, 1 or -1.
func (s *spans) add(start, end, owner uint64) {
	if start > 1 && start < end && len(*s) < maxSpans {
		*s = append(*s, span{start: start, end: end, owner: owner})
	}
}

func (s spans) bytes() int { return cap(s) * int(unsafe.Sizeof(span{})) }

func (s spans) sort() {
	slices.SortFunc(s, func(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.owner, a.owner)) })
	var reach uint64
	for i := range s {
		reach = max(reach, s[i].end)
		s[i].reach = reach
	}
}

// find returns the range that starts closest below an address and holds it, and of equals the first owner.
func (s spans) find(address uint64) (owner uint64, ok bool) {
	for i := sort.Search(len(s), func(i int) bool { return s[i].start > address }) - 1; i >= 0 && s[i].reach > address; i-- {
		if address < s[i].end {
			return s[i].owner, true
		}
	}
	return 0, false
}

// addRanges adds the code that an entry covers.
func (s *spans) addRanges(e *Entry, owner uint64) {
	if low, ok := e.address(dwarf.AttrLowpc); ok && e.Has(dwarf.AttrHighpc) {
		high, absolute := e.address(dwarf.AttrHighpc)
		if !absolute {
			length, _ := e.Number(dwarf.AttrHighpc)
			high = low + length
		}
		s.add(low, high, owner)
		return
	}
	f, u := e.field(dwarf.AttrRanges), e.unit
	if f == nil || len(*s) >= maxSpans {
		return
	}
	// DWARF 4 leaves a split unit's lists in the main file.
	list, offset, decode := &u.data.main().ranges, u.rangesBase+f.number, u.readRanges
	if u.version >= 5 {
		list, offset, decode = &u.data.rnglists, u.contribution.ranges+f.number, u.readRangeList
	}
	if f.form == formRnglistx {
		offset = u.rangesBase + list.number(u.rangesBase+f.number*u.offsetSize, u.offsetSize)
	}
	before := len(*s)
	list.scan(offset, func(d *wire.Decoder) {
		*s = (*s)[:before]
		decode(d, func(start, end uint64) { s.add(start, end, owner) })
	})
}

// readRanges decodes a list in .debug_ranges, as DWARF 4 has them.
func (u *unit) readRanges(d *wire.Decoder, add func(start, end uint64)) {
	newBase := ^uint64(0) >> (64 - 8*u.addressSize)
	for base := u.lowPC; ; {
		start, end := d.Unsigned(u.addressSize), d.Unsigned(u.addressSize)
		switch {
		case d.Failed || start == 0 && end == 0:
			return
		case start == newBase:
			base = end
		default:
			add(base+start, base+end)
		}
	}
}

// The kinds of entry in .debug_rnglists.
const (
	rangeBaseIndex = iota + 1
	rangeIndexIndex
	rangeIndexLength
	rangeOffsets
	rangeBase
	rangeStartEnd
	rangeStartLength
)

func (u *unit) readRangeList(d *wire.Decoder, add func(start, end uint64)) {
	// Offsets from a base that the linker has zeroed would land on real code.
	base, discarded := u.lowPC, false
	for !d.Failed {
		switch d.Byte() {
		case rangeBaseIndex:
			base = u.indexedAddress(d.ULEB())
			discarded = base == 0
		case rangeBase:
			base = d.Unsigned(u.addressSize)
			discarded = base == 0
		case rangeIndexIndex:
			add(u.indexedAddress(d.ULEB()), u.indexedAddress(d.ULEB()))
		case rangeIndexLength:
			start := u.indexedAddress(d.ULEB())
			add(start, start+d.ULEB())
		case rangeOffsets:
			if start, end := d.ULEB(), d.ULEB(); !discarded {
				add(base+start, base+end)
			}
		case rangeStartEnd:
			add(d.Unsigned(u.addressSize), d.Unsigned(u.addressSize))
		case rangeStartLength:
			start := d.Unsigned(u.addressSize)
			add(start, start+d.ULEB())
		default:
			return
		}
	}
}

// unitOf returns the unit that has the code at an address, or nil.
func (d *Data) unitOf(address uint64) *unit {
	if d.listed == nil {
		d.listed = d.readAranges()
	}
	offset, ok := d.listed.find(address)
	if !ok {
		if d.unlisted == nil {
			d.unlisted = d.readUnlisted()
		}
		if offset, ok = d.unlisted.find(address); !ok {
			return nil
		}
	}
	return d.unitAt(offset)
}

func (d *Data) readAranges() *spans {
	table := &spans{}
	for all := (wire.Decoder{Data: d.aranges.read(0, ^uint64(0))}); all.More(); {
		start := all.Pos
		length, offsetSize := initialLength(&all)
		lengthSize := uint64(all.Pos - start)
		set := wire.Decoder{Data: all.Bytes(length)}
		_, offset, size, _ := set.Unsigned(2), set.Unsigned(offsetSize), uint64(set.Byte()), set.Byte()
		if size != 4 && size != 8 {
			continue
		}
		set.Bytes(-(lengthSize + uint64(set.Pos)) % (2 * size))
		for set.More() {
			address := set.Unsigned(size)
			table.add(address, address+set.Unsigned(size), offset)
		}
	}
	table.sort()
	return table
}

// readUnlisted serves clang, which writes no .debug_aranges.
func (d *Data) readUnlisted() *spans {
	listed := map[uint64]bool{}
	for _, s := range *d.listed {
		listed[s.owner] = true
	}
	table := &spans{}
	for offset := range d.unitOffsets() {
		if listed[offset] {
			continue
		}
		if u := d.peekUnit(offset); u != nil {
			table.addRanges(&u.root, offset)
		}
	}
	table.sort()
	return table
}
