package code

import (
	"encoding/binary"

	"sonde/usym/elffile"
)

const maxCases = 4096

// A jumpTable has the places that a switch may go to.
type jumpTable struct {
	address   uint64 // 0 if it is not known
	cases     uint64
	entrySize uint64
	// relative entries are distances from base, once they are shifted left. The others are addresses.
	relative, signed bool
	base             uint64
	shift            uint8
}

func (t jumpTable) entries(f *elffile.File) (targets []uint64) {
	if t.address == 0 {
		return nil
	}
	data, _ := f.ReadAddress(t.address, t.cases*t.entrySize)
	for ; uint64(len(data)) >= t.entrySize; data = data[t.entrySize:] {
		var word [8]byte
		copy(word[:], data[:t.entrySize])
		entry := binary.LittleEndian.Uint64(word[:])
		if unused := 64 - 8*t.entrySize; t.signed {
			entry = uint64(int64(entry<<unused) >> unused)
		}
		targets = append(targets, t.base+entry<<t.shift)
	}
	return targets
}

func relativeTo(base uint64, distance []byte) uint64 {
	return base + uint64(int32(binary.LittleEndian.Uint32(distance)))
}
