package hotspot

import (
	"iter"

	"sonde/usym/arch/arm64"
)

// arm64Stores lists the address and value of each word that some code stores, where the instructions before give both.
func arm64Stores(code []byte, address uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		var registers arm64.Constants
		for at, inst := range arm64.All(code, address) {
			store, ok := inst.Access()
			if place, known := registers.Place(store); ok && known && !store.Loads && store.Size == wordSize && !store.Pair {
				if value, known := registers.Get(store.Registers[0]); known && !yield(place, value) {
					return
				}
			}
			if registers.Pass(inst, at); inst.Branch(at).Kind == arm64.Return {
				registers = arm64.Constants{}
			}
		}
	}
}
