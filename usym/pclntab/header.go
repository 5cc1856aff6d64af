package pclntab

import "encoding/binary"

// A layout is the form that the table has in a range of releases. It is named for the first.
type layout struct {
	since int
	// addressSize is 8 where a function's entry is an address, and 4 where it is an offset in the code.
	addressSize int
	// recordSize is that of the fixed fields which follow the entry in a function's record.
	recordSize int
	// inlineFormats are those that its releases have.
	inlineFormats []inlineFormat
}

var (
	go12 = &layout{2, 8, 32, []inlineFormat{
		{indexTable: 2, treeData: 4, callSize: 20}, // from Go 1.13
		{indexTable: 1, treeData: 2, callSize: 20}, // Go 1.12
		{indexTable: 1, treeData: 2, callSize: 16}, // from Go 1.9
	}}
	go116 = &layout{16, 8, 36, []inlineFormat{{indexTable: 2, treeData: 3, callSize: 20}}}
	go118 = &layout{18, 4, 36, go116.inlineFormats}
	go120 = &layout{20, 4, 40, []inlineFormat{{indexTable: 2, treeData: 3, callSize: 16, byAddress: true}}}
)

// layouts has each by the header's first byte.
var layouts = [256]*layout{0xfb: go12, 0xfa: go116, 0xf0: go118, 0xf1: go120}

const (
	// magicRest is what follows that byte in each of Go's own magic numbers.
	magicRest = "\xff\xff\xff"
	// A signature comes next: padding, the size of the shortest instruction and that of a pointer.
	signature, arm64Signature = "\x00\x00\x01\x08", "\x00\x00\x04\x08"
)

func hasSignature(header []byte) bool {
	return string(header[4:8]) == signature || string(header[4:8]) == arm64Signature
}

const (
	headerSize = 72
	// go12List is where the list of functions starts in the oldest layout, right after their number.
	go12List = 16
)

type header struct {
	*layout
	address, count uint64
	// quantum is the unit of lengths of code.
	quantum uint8
	// text is what entries are relative to, if the header says.
	text uint64
	// parts are zero in the oldest layout, where all is mixed and offsets count from the header.
	parts struct{ Names, Units, Files, Values, Functions uint64 }
	// size is known only for the oldest layout.
	size uint64
	// obfuscated says that the magic number is none of Go's, as garble leaves it. The layout is then still to be proved.
	obfuscated bool
}

func parseHeader(data []byte, address uint64) (h header, ok bool) {
	if len(data) < headerSize || !hasSignature(data) {
		return h, false
	}
	h = header{layout: layouts[data[0]], address: address, quantum: data[6], count: order.Uint64(data[8:])}
	if h.obfuscated = string(data[1:4]) != magicRest; h.obfuscated {
		h.layout = go120
	}
	switch h.layout {
	case nil:
		return h, false
	case go12:
	case go116:
		_, _ = binary.Decode(data[24:], order, &h.parts)
	default:
		h.text = order.Uint64(data[24:])
		_, _ = binary.Decode(data[32:], order, &h.parts)
	}
	p := h.parts
	return h, h.count > 0 && h.count < 1<<28 && (h.layout == go12 || p.Names > 0) &&
		p.Names <= p.Units && p.Units <= p.Files && p.Files <= p.Values && p.Values <= p.Functions
}
