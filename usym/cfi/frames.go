package cfi

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"math"
	"slices"

	"sonde/usym/arch"
	"sonde/usym/elffile"
	"sonde/usym/internal/wire"
)

// frames is an .eh_frame or .debug_frame section: a sequence of FDEs, each of
// which describes one function, and of the CIEs that hold what FDEs share.
type frames struct {
	// data is the section, unless that is left in its file as unread.
	data     []byte
	unread   *elffile.Section
	address  uint64
	wordSize uint64
	debug    bool // .debug_frame, which marks and refers to CIEs in its own way

	// index is the search table of .eh_frame_hdr, or one built like it: pairs of
	// 32-bit numbers, a function's start less startBase and its FDE's position
	// less positionBase.
	index                   []byte
	startBase, positionBase uint64
}

const indexEntrySize = 8

func openEHFrame(file *elffile.File, layout *arch.Frames, sparing bool) source {
	section := file.Section(".eh_frame")
	f := &frames{wordSize: uint64(layout.WordSize)}
	if s := file.Segment(elf.PT_GNU_EH_FRAME); s != nil {
		header, _ := file.Read(s.Off, s.Filesz)
		f.readHeader(header, s.Vaddr)
	}
	if section != nil && (f.address == 0 || f.address == section.Addr) {
		if f.address = section.Addr; sparing && len(f.index) > 0 && !section.Compressed() {
			f.unread = section
			return f
		}
		f.data, _ = section.Data()
	} else if f.address != 0 {
		// Nothing states the size. The segment's end bounds it, and a terminator ends it.
		f.data, _ = file.ReadAddress(f.address, elffile.MaxRead)
	}
	return f.indexed(file)
}

func openDebugFrame(file *elffile.File, layout *arch.Frames, runtime OpenSource) source {
	section := file.Section(".debug_frame")
	if section == nil || !runtime.trustsDebugFrame(file) {
		return nil
	}
	f := &frames{wordSize: uint64(layout.WordSize), debug: true}
	f.data, _ = section.Data()
	return f.indexed(file)
}

func openSeparateDebugFrame(open func() *elffile.File, layout *arch.Frames, runtime OpenSource) source {
	if open == nil {
		return nil
	}
	file := open()
	if file == nil {
		return nil
	}
	defer file.Close()
	return openDebugFrame(file, layout, runtime)
}

// readHeader takes the section's address from .eh_frame_hdr, and the search
// table if it has the one encoding that linkers use.
func (f *frames) readHeader(header []byte, address uint64) {
	d := wire.Decoder{Data: header}
	version, addressEncoding, countEncoding, tableEncoding := d.Byte(), d.Byte(), d.Byte(), d.Byte()
	section := f.readPointer(&d, addressEncoding, address)
	if version != 1 || d.Failed {
		return
	}
	f.address = section
	count := f.readPointer(&d, countEncoding, address)
	if tableEncoding == relativeToData|signed4 && count <= math.MaxInt32 {
		f.index = d.Bytes(count * indexEntrySize)
		f.startBase, f.positionBase = address, address-section
	}
}

// indexed builds the search table if the file has none.
func (f *frames) indexed(file *elffile.File) source {
	if len(f.index) == 0 {
		f.buildIndex(file)
	}
	if len(f.data) == 0 || len(f.index) == 0 {
		return nil
	}
	return f
}

func (f *frames) buildIndex(file *elffile.File) {
	type pair struct{ start, position int32 }
	var pairs []pair
	f.startBase, f.positionBase = 0, 0
	if i := slices.IndexFunc(file.Segments, func(s elf.ProgHeader) bool { return s.Type == elf.PT_LOAD }); i >= 0 {
		f.startBase = file.Segments[i].Vaddr
	}
	var shared cie
	for position := uint64(0); ; {
		e, ok := f.entry(position)
		if !ok {
			break
		}
		// A function that the linker discarded is left at address 0.
		if fde, ok := f.fde(position, &shared); ok && fde.start != 0 && fde.end > fde.start && fde.start-f.startBase <= math.MaxInt32 {
			pairs = append(pairs, pair{int32(fde.start - f.startBase), int32(position)})
		}
		position += uint64(len(e.Data))
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.start, b.start) })
	f.index = make([]byte, 0, len(pairs)*indexEntrySize)
	for _, p := range pairs {
		f.index = binary.LittleEndian.AppendUint64(f.index, uint64(p.position)<<32|uint64(p.start))
	}
}

func (f *frames) count() int { return len(f.index) / indexEntrySize }

func (f *frames) start(i int) uint64 {
	return f.startBase + uint64(int32(binary.LittleEndian.Uint32(f.index[i*indexEntrySize:])))
}

func (f *frames) position(i int) uint64 {
	return f.positionBase + uint64(int32(binary.LittleEndian.Uint32(f.index[i*indexEntrySize+4:])))
}

func (f *frames) describe(i int, p *pass) uint64 {
	fde, ok := f.fde(f.position(i), &p.cie)
	if ok && fde.end == fde.start && i > 0 && f.start(i-1) == fde.start {
		// An empty function has the address of the next, and may be listed after it.
		fde, ok = f.fde(f.position(i-1), &p.cie)
	}
	if !ok || fde.start != f.start(i) {
		return 0
	}
	if p.at < fde.end {
		p.stop = min(p.stop, fde.end)
		p.evaluate(&fde)
	}
	return fde.end
}

// A cursor decodes one entry, which is loaded at address.
type cursor struct {
	wire.Decoder
	address uint64
}

// entry is a CIE or an FDE. Its cursor stands after the id.
type entry struct {
	cursor
	isCIE bool
	cie   uint64 // the position of an FDE's CIE
}

func (f *frames) entry(position uint64) (entry, bool) {
	const longestLength = 4 + 8
	d := cursor{wire.Decoder{Data: f.read(position, longestLength)}, f.address + position}
	length, idSize := d.Unsigned(4), uint64(4)
	if length == math.MaxUint32 {
		length = d.Unsigned(8)
		if f.debug {
			idSize = 8
		}
	}
	idPosition, size := position+uint64(d.Pos), uint64(d.Pos)+length
	if d.Data = f.read(position, size); d.Failed || size < length || uint64(len(d.Data)) < size {
		return entry{}, false
	}
	id := d.Signed(idSize)
	if f.debug {
		return entry{d, id == -1, uint64(id)}, !d.Failed
	}
	return entry{d, id == 0, uint64(int64(idPosition) - id)}, !d.Failed
}

// read returns fewer bytes if the section ends first.
func (f *frames) read(position, size uint64) []byte {
	if f.unread != nil {
		data, _ := f.unread.Part(position, size)
		return data
	}
	rest := f.data[min(position, uint64(len(f.data))):]
	return rest[:min(size, uint64(len(rest)))]
}

type cie struct {
	section  *frames // nil if this holds no CIE
	position uint64

	codeAlignment uint64
	dataAlignment int64
	returnColumn  uint64
	encoding      byte // of code addresses
	augmented     bool // FDEs have a block of further data
	signal        bool
	program       cursor
}

type fde struct {
	start, end uint64
	program    cursor
}

// fde decodes the FDE at a position, and its CIE unless c holds that already.
func (f *frames) fde(position uint64, c *cie) (fde, bool) {
	e, ok := f.entry(position)
	if !ok || e.isCIE {
		return fde{}, false
	}
	if c.section != f || c.position != e.cie {
		if *c = f.cie(e.cie); c.section == nil {
			return fde{}, false
		}
	}
	start := f.readPointer(&e.Decoder, c.encoding, e.address)
	end := start + f.readPointer(&e.Decoder, c.encoding&formatMask, 0)
	if c.augmented {
		e.Block()
	}
	return fde{start, end, e.cursor}, !e.Failed && end >= start
}

// cie returns the zero value for one that is corrupt or of an unknown kind.
func (f *frames) cie(position uint64) cie {
	const maxAugmentation = 16
	e, ok := f.entry(position)
	version := e.Byte()
	if !ok || !e.isCIE || version != 1 && version != 3 && version != 4 {
		return cie{}
	}
	augmentation, _, _ := bytes.Cut(e.Data[e.Pos:min(len(e.Data), e.Pos+maxAugmentation)], []byte{0})
	e.Bytes(uint64(len(augmentation)) + 1)
	if version == 4 && (uint64(e.Byte()) != f.wordSize || e.Byte() != 0) { // sizes of an address and a segment
		return cie{}
	}
	c := cie{section: f, position: position, codeAlignment: e.ULEB(), dataAlignment: e.SLEB()}
	if version == 1 {
		c.returnColumn = uint64(e.Byte())
	} else {
		c.returnColumn = e.ULEB()
	}
	var data wire.Decoder
	if augmentation, c.augmented = bytes.CutPrefix(augmentation, []byte("z")); c.augmented {
		data.Data = e.Block()
	}
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			c.encoding = data.Byte()
		case 'S':
			c.signal = true
		case 'B', 'G': // AArch64: return addresses are signed with the other key, or the frame's memory is tagged
		case 'L': // how exception tables are addressed
			data.Byte()
		case 'P': // the personality routine
			f.readPointer(&data, data.Byte()&formatMask, 0)
		default:
			data.Fail()
		}
	}
	if c.program = e.cursor; e.Failed || data.Failed {
		return cie{}
	}
	return c
}

// The pointer encodings of .eh_frame (DW_EH_PE_*).
const (
	formatMask     = 0x0f
	absolute       = 0x00
	unsignedLEB    = 0x01
	unsigned2      = 0x02
	unsigned4      = 0x03
	unsigned8      = 0x04
	signedLEB      = 0x09
	signed2        = 0x0a
	signed4        = 0x0b
	signed8        = 0x0c
	relativeToSelf = 0x10
	relativeToData = 0x30
)

// readPointer decodes a pointer in data that is loaded at base.
func (f *frames) readPointer(d *wire.Decoder, encoding byte, base uint64) (value uint64) {
	switch encoding &^ formatMask {
	case absolute:
	case relativeToSelf:
		value = base + uint64(d.Pos)
	case relativeToData:
		value = base
	default:
		d.Fail()
	}
	switch format := encoding & formatMask; format {
	case absolute:
		return value + d.Unsigned(f.wordSize)
	case unsignedLEB:
		return value + d.ULEB()
	case signedLEB:
		return value + uint64(d.SLEB())
	case unsigned2, unsigned4, unsigned8:
		return value + d.Unsigned(2<<(format-unsigned2))
	case signed2, signed4, signed8:
		return value + uint64(d.Signed(2<<(format-signed2)))
	}
	d.Fail()
	return 0
}
