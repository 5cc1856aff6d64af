package php

import "sonde/usym/arch/arm64"

type arm64Code struct{}

func (arm64Code) jumpsOutOf(f function) (targets []uint64) {
	for address, inst := range arm64.All(f.code, f.address) {
		if branch := inst.Branch(address); branch.Direct && branch.Kind != arm64.Call && branch.Target-f.address >= uint64(len(f.code)) {
			targets = append(targets, branch.Target)
		}
	}
	return targets
}

func (arm64Code) isHybrid(kind function) bool {
	for _, inst := range arm64.All(kind.code, kind.address) {
		if to, value, ok := inst.Constant(); ok && to == arm64.X0 {
			return value == hybrid
		}
	}
	return false
}

// frameOf returns how far the frame reaches above x29, which must point to its record.
func (arm64Code) frameOf(loop function) (size, savedFP uint32) {
	const top = 1 << 20
	var registers arm64.Constants
	registers.Set(arm64.SP, top)
	for address, inst := range arm64.All(loop.code, loop.address) {
		sp, _ := registers.Get(arm64.SP)
		registers.Pass(inst, address)
		if access, ok := inst.Access(); ok && access.Base == arm64.SP {
			registers.Set(arm64.SP, sp+uint64(access.Step))
		}
		if fp, known := registers.Get(arm64.FP); known && fp < top {
			return uint32(top - fp), 0
		}
		if inst.Branch(address).Kind != arm64.NoBranch {
			break
		}
	}
	return 0, 0
}

// lastStubBytes is not needed, as the stubs' own instructions show where they end.
func (arm64Code) lastStubBytes(string) uint64 { return 0 }

func (arm64Code) findSubtraction(f function) (s subtraction, found bool) {
	var registers arm64.Constants
	variables := map[uint8]uint64{} // that the registers hold
	for address, inst := range arm64.All(f.code, f.address) {
		if sum, ok := inst.Sum(); ok && sum.Subtracts && sum.To != arm64.Zero && variables[sum.From] != 0 && variables[sum.Other] != 0 {
			return subtraction{variables[sum.From], variables[sum.Other]}, true
		}
		_, writes := inst.Uses()
		for register := range variables {
			if writes.Has(register) {
				delete(variables, register)
			}
		}
		load, ok := inst.Access()
		if place, known := registers.Place(load); ok && known && load.Loads {
			if variables[load.Registers[0]] = place; load.Pair {
				variables[load.Registers[1]] = place + uint64(load.Size)
			}
		}
		registers.Pass(inst, address)
	}
	return s, false
}
