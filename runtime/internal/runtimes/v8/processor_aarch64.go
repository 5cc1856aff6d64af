package v8

import (
	"slices"

	"sonde/usym/arch/arm64"
)

var arm64Processor = processor{
	entryStart:  "\xfa\x03\x00\xaa\xfd\x03\x00\x91\x4c\x00\x80\xd2", // mov x26, x0; mov x29, sp; mov x12, #2
	savedFields: arm64SavedFields, jumps: arm64Jumps,
	// The thread's record ends at the pointer, and its size depends on the release.
	threadKeys: -0x780, threadKeyWords: 128,
}

// arm64SavedFields takes those that are loaded through an address of their own. The second only says whether this is the outermost entry.
func arm64SavedFields(code []byte) (saved []uint16) {
	const root, rootBias = 26, 256
	var registers arm64.Constants
	registers.Set(root, rootBias)
	for address, inst := range arm64.All(code, 0) {
		if kind := inst.Branch(address).Kind; kind == arm64.Call && len(saved) > 2 {
			return slices.Delete(saved, 1, 2)
		} else if kind == arm64.Call || kind == arm64.Return {
			break
		}
		load, ok := inst.Access()
		if field, known := registers.Place(load); ok && known && load.Loads && load.Base != root {
			saved = append(saved, uint16(field))
		}
		registers.Pass(inst, address)
	}
	return nil
}

func arm64Jumps(code []byte, found func(end, target int64)) {
	for address, inst := range arm64.All(code, 0) {
		if branch := inst.Branch(address); branch.Direct && branch.Kind != arm64.Call {
			found(int64(address+arm64.InstructionSize), int64(branch.Target))
		}
	}
}
