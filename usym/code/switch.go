package code

import (
	"encoding/binary"

	"sonde/usym/elffile"
)

const maxCases = 4096

// A jumpTable has the places that a switch may go to.
type jumpTable struct {
	address uint64 // 0 if it is not known
	cases   uint64
	// relative entries are 32-bit distances from the table, and the others are addresses.
	relative bool
}

func (t jumpTable) entries(f *elffile.File) (targets []uint64) {
	if t.address == 0 {
		return nil
	}
	size := uint64(8)
	if t.relative {
		size = 4
	}
	data, _ := f.ReadAddress(t.address, t.cases*size)
	for ; uint64(len(data)) >= size; data = data[size:] {
		if t.relative {
			targets = append(targets, relativeTo(t.address, data))
		} else {
			targets = append(targets, binary.LittleEndian.Uint64(data))
		}
	}
	return targets
}

func relativeTo(base uint64, distance []byte) uint64 {
	return base + uint64(int32(binary.LittleEndian.Uint32(distance)))
}
