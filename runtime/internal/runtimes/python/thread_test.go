package python

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

// An arena is memory from address 0.
type arena []byte

func (a arena) Read(address uint64, buffer []byte) bool {
	return address <= uint64(len(a)) && copy(buffer, a[address:]) == len(buffer)
}

// Memory in which nearly every word leads to another, so that the lists and chains have cycles.
func TestFramesOfDamagedMemory(t *testing.T) {
	const limit, threadPointer = 50, 64
	random := rand.New(rand.NewPCG(1, 2))
	for minor := uint8(10); minor <= 14; minor++ {
		layout, _ := layoutOf(minor)
		likely := []uint64{threadPointer, threadPointer, uint64(layout.CodeSize), uint64(layout.CodeSize), 3 << 48, 1 << 32, ^uint64(0)}
		chains := 0
		for range 100 {
			var memory arena
			for range 128 {
				word := 8 * random.Uint64N(64)
				if random.IntN(2) == 0 {
					word = likely[random.IntN(len(likely))]
				}
				memory = binary.NativeEndian.AppendUint64(memory, word)
			}
			process := Process{Interpreter: &Interpreter{Layout: layout}}
			frames, whole := process.Frames(memory.Read, threadPointer, limit)
			if len(frames) > limit+1 {
				t.Fatalf("3.%d: %d frames", minor, len(frames))
			}
			if len(frames) > 0 || !whole {
				chains++
			}
		}
		if chains == 0 {
			t.Errorf("3.%d: no chain was reached", minor)
		}
	}
}
