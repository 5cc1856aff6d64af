package stacks

import (
	"encoding/binary"
	"testing"

	"sonde/bpf/walker"
)

func words(values ...uint64) (bytes []byte) {
	for _, value := range values {
		bytes = binary.NativeEndian.AppendUint64(bytes, value)
	}
	return bytes
}

func TestInterleavedSnapshotsArePutTogether(t *testing.T) {
	const ours, other, trampoline = walker.Provisional | 1, walker.Provisional | 2, 0x7000
	in := newIntake(nil)
	in.Memory(ours+1<<16, 0x3000, words(98)) // from the same slot, and abandoned
	in.Memory(ours, 0x1ff8, words(1<<32))
	in.Memory(other, 0x2000, words(99))
	in.Memory(ours, 0x2000, words(2, trampoline, trampoline))
	in.Memory(ours, 0x500, words(5))
	in.Registers(&walker.Start{Identity: ours, Trampoline: trampoline}, []walker.PendingReturn{{Place: 0x2008, Address: 3}})
	in.Stack(&walker.StackHeader{Outcome: walker.AskTable, Identity: ours}, nil)
	if len(in.queue) != 1 || len(in.unfinished) != 1 {
		t.Fatalf("%d finished and %d not", len(in.queue), len(in.unfinished))
	}
	for address, want := range map[uint64]uint64{0x1ffc: 2<<32 | 1, 0x2000: 2, 0x2008: 3, 0x2010: trampoline, 0x500: 5} {
		if got, ok := in.queue[0].word(address); !ok || got != want {
			t.Errorf("at %#x: %#x, %v; want %#x", address, got, ok, want)
		}
	}
	for _, address := range []uint64{0, 0x501, 0x1ff7, 0x2011, 0x3000, 1<<64 - 1} {
		if _, ok := in.queue[0].word(address); ok {
			t.Errorf("read at %#x, outside the copy", address)
		}
	}
}

// As when a signal's stack is a variable of the interrupted code.
func TestOneStackWithinAnother(t *testing.T) {
	const identity = walker.Provisional | 1
	in := newIntake(nil)
	in.Memory(identity, 0x1008, words(2))
	in.Memory(identity, 0x1000, words(1, 2, 3))
	in.Stack(&walker.StackHeader{Outcome: walker.AskTable, Identity: identity}, nil)
	for i := range uint64(3) {
		if got, ok := in.queue[0].word(0x1000 + 8*i); !ok || got != i+1 {
			t.Errorf("word %d is %d, %v", i, got, ok)
		}
	}
}
