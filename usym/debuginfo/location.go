package debuginfo

// A variable has one location for its whole scope, or a list that gives one for each range of code.
// An optimiser leaves many statements with no instruction of their own, so GCC also numbers the
// views of each address: one for each row that the line table has there.

import (
	"debug/dwarf"
	"math"
	"strings"

	"sonde/usym/internal/wire"
)

const attrGNULocViews dwarf.Attr = 0x2137

// A Point is a moment in the code: one view of an address.
type Point struct {
	Address uint64
	View    int
}

// LastView is the moment just before an address's instruction runs.
const LastView = math.MaxInt

func (p Point) before(q Point) bool {
	return p.Address < q.Address || p.Address == q.Address && p.View < q.View
}

// A Location says where a variable is.
type Location struct {
	// Pieces leaves out the bytes that are nowhere, or that cannot be described.
	Pieces []Piece
	// Listed is set if the compiler states it for the very point. Otherwise it is one for the whole
	// scope, which holds only once the function has set up its frame and put the variable there.
	Listed bool
}

// LocationAt returns where a variable or parameter of so many bytes is.
func (e *Entry) LocationAt(at Point, size int) Location {
	if f := e.field(dwarf.AttrConstValue); f != nil {
		return Location{constantPieces(f, size), true}
	}
	f := e.field(dwarf.AttrLocation)
	if f == nil {
		return Location{}
	}
	if f.bytes != nil {
		return Location{Pieces: e.unit.pieces(f.bytes, size)}
	}
	for _, s := range e.locationList(f) {
		// Without views, a range of no length is how GCC says where a parameter arrives.
		arrives := !s.hasViews && at.View == 0 && s.start.Address == at.Address && s.end.Address == at.Address
		if arrives || !at.before(s.start) && at.before(s.end) {
			return Location{e.unit.pieces(s.code, size), true}
		}
	}
	return Location{Listed: true}
}

// FirstListed returns the lowest address for which a variable's list has a location, or 0.
func (e *Entry) FirstListed() (address uint64) {
	if f := e.field(dwarf.AttrLocation); f != nil && f.bytes == nil {
		for _, s := range e.locationList(f) {
			if address == 0 || s.start.Address < address {
				address = s.start.Address
			}
		}
	}
	return address
}

// FrameBase returns what the term of that name stands for in a function. DWARF 2 cannot
// name the call frame, and GCC spells that out in a list.
func (e *Entry) FrameBase() (Term, bool) {
	f := e.field(dwarf.AttrFrameBase)
	if f == nil {
		return Term{}, false
	}
	if f.bytes == nil {
		return Term{Op: CallFrame}, e.unit.version == 2 && strings.HasPrefix(e.Unit().Text(dwarf.AttrProducer), "GNU ")
	}
	// A register is named as a location, and an address as the memory there.
	pieces := e.unit.pieces(f.bytes, wordSize)
	if len(pieces) != 1 {
		return Term{}, false
	}
	return pieces[0].Term, true
}

const maxListEntries = 1 << 16

type listEntry struct {
	start, end Point
	hasViews   bool
	code       []byte
}

// locationList reads the list that an attribute refers to.
func (e *Entry) locationList(f *field) []listEntry {
	u := e.unit
	list, decode := &u.data.loc, u.readOldLocations
	if u.version >= 5 || u.data.split != nil {
		decode = u.readLocations
	}
	if u.version >= 5 {
		list = &u.data.loclists
	}
	offset := u.contribution.locations + f.number
	if f.form == formLoclistx {
		offset = u.locationsBase + list.number(u.locationsBase+f.number*u.offsetSize, u.offsetSize)
	}
	var all []listEntry
	list.scan(offset, func(d *wire.Decoder) {
		all = all[:0]
		decode(d, func(start, end uint64, code []byte) {
			if len(all) < maxListEntries && !d.Failed {
				all = append(all, listEntry{start: Point{Address: start}, end: Point{Address: end}, code: code})
			}
		})
	})
	if views, ok := e.Number(attrGNULocViews); ok {
		list.scan(u.contribution.locations+views, func(d *wire.Decoder) {
			for i := range all {
				all[i].start.View, all[i].end.View, all[i].hasViews = int(uint32(d.ULEB())), int(uint32(d.ULEB())), true
			}
		})
	}
	return all
}

// readOldLocations decodes a list in .debug_loc.
func (u *unit) readOldLocations(d *wire.Decoder, add func(start, end uint64, code []byte)) {
	u.readRanges(d, func(start, end uint64) { add(start, end, d.Bytes(d.Unsigned(2))) })
}

// The kinds of entry in .debug_loclists. The first three are also those of DWARF 4's split files.
const (
	locationBaseIndex = iota + 1
	locationIndexIndex
	locationIndexLength
	locationOffsets
	locationDefault
	locationBase
	locationStartEnd
	locationStartLength
)

func (u *unit) readLocations(d *wire.Decoder, add func(start, end uint64, code []byte)) {
	number := func(oldSize uint64) uint64 {
		if u.version < 5 {
			return d.Unsigned(oldSize)
		}
		return d.ULEB()
	}
	for base := u.lowPC; !d.Failed; {
		var start, end uint64
		switch d.Byte() {
		case locationBaseIndex:
			base = u.indexedAddress(d.ULEB())
			continue
		case locationBase:
			base = d.Unsigned(u.addressSize)
			continue
		case locationIndexIndex:
			start, end = u.indexedAddress(d.ULEB()), u.indexedAddress(d.ULEB())
		case locationIndexLength:
			start = u.indexedAddress(d.ULEB())
			end = start + uint64(int32(number(4))) // GCC may end an empty range before its start.
		case locationOffsets:
			start, end = base+d.ULEB(), base+d.ULEB()
		case locationDefault: // No compiler writes one. It is left an empty range.
		case locationStartEnd:
			start, end = d.Unsigned(u.addressSize), d.Unsigned(u.addressSize)
		case locationStartLength:
			start = d.Unsigned(u.addressSize)
			end = start + d.ULEB()
		default:
			return
		}
		add(start, end, d.Bytes(number(2)))
	}
}

// VirtualBaseSlot returns where, from the address of an object's table of methods, the distance to a virtual base class is kept.
func (e *Entry) VirtualBaseSlot() (slot int64, ok bool) {
	f := e.field(dwarf.AttrDataMemberLoc)
	if f == nil || f.bytes == nil {
		return 0, false
	}
	// The expression starts with the object's address on the stack, and gives object + *(*object - n).
	t, ok := Evaluate(append([]byte{opCallFrameCFA}, f.bytes...))
	if !ok || t.Op != Add || t.Operands[1].Op != Load {
		return 0, false
	}
	if place := t.Operands[1].Operands[0]; place.Op == Subtract && place.Operands[0].Op == Load && place.Operands[1].Op == Constant {
		return -place.Operands[1].N, true
	}
	return 0, false
}
