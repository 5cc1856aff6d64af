package stacks

import (
	"testing"

	"sonde/bpf/walker"
	"sonde/lang/config"
	"sonde/usym/store"
)

func (k *known) store(header walker.StackHeader, space uint64, file *store.File, base uint64, offsets ...uint64) *stack {
	b := k.begin(&header)
	for _, offset := range offsets {
		frame := store.Frame{File: file}
		if file != nil {
			frame.Offset = offset
		}
		b.add(place{Frame: frame, space: space}, base+offset)
	}
	k.end(header.Identity, b)
	return k.find(header.Identity)
}

func TestWhatMakesStacksTheSame(t *testing.T) {
	k, file := newKnown(), new(store.File)
	first := k.store(walker.StackHeader{Identity: 100}, 1, file, 0x1000, 1, 2)
	if k.store(walker.StackHeader{Identity: walker.Provisional | 1}, 2, file, 0x5000, 1, 2) != first {
		t.Error("the same places in another process are another stack")
	}
	for name, other := range map[string]*stack{
		"order":     k.store(walker.StackHeader{Identity: 101}, 1, file, 0x1000, 2, 1),
		"file":      k.store(walker.StackHeader{Identity: 102}, 1, new(store.File), 0x1000, 1, 2),
		"addresses": k.store(walker.StackHeader{Identity: 103, Addresses: 1}, 2, file, 0x5000, 1, 2),
	} {
		if other == first {
			t.Errorf("stacks that differ in their %s are one", name)
		}
	}
	if k.store(walker.StackHeader{Identity: 104}, 1, nil, 0x1000, 1) == k.store(walker.StackHeader{Identity: 105}, 2, nil, 0x1000, 1) {
		t.Error("anonymous code in two processes is one stack")
	}
}

func TestCollectionKeepsWhatIsStillReferredTo(t *testing.T) {
	k, file := newKnown(), new(store.File)
	k.store(walker.StackHeader{Identity: 100}, 1, file, 0, 1, 2, 3)
	kept := k.store(walker.StackHeader{Identity: walker.Provisional | 1}, 1, file, 0, 3, 4)
	delete(k.identities, 100)
	if freed := k.endCollection(); len(freed) != 2 || freed[0].Offset+freed[1].Offset != 1+2 {
		t.Errorf("freed %v", freed)
	}
	k.store(walker.StackHeader{Identity: 101}, 1, file, 0, 8, 9)
	if len(k.stacks) != 2 || len(k.sites) != 4 {
		t.Errorf("%d stacks over %d sites, want 2 over 4", len(k.stacks), len(k.sites))
	}
	if a, b := k.sites[kept.siteAt(0)].Offset, k.sites[kept.siteAt(1)].Offset; a != 3 || b != 4 {
		t.Errorf("the kept stack now has offsets %d and %d", a, b)
	}
}

func TestStalledReaderDoesNotFillMemory(t *testing.T) {
	s := &assembler{known: newKnown(), rules: new(ruleLoader), options: &Options{Config: new(config.Config)}}
	arrive := func(serial uint64) {
		s.assemble(&arrival{header: walker.StackHeader{Identity: walker.Provisional | serial, Kind: walker.KindKernel}})
	}
	for serial := range uint64(maxUnattended + 5) {
		arrive(serial)
	}
	if held := len(s.known.candidates()); held != maxUnattended {
		t.Errorf("%d identities are held", held)
	}
	if arrive(1 << 20); s.known.find(walker.Provisional|1<<20) == nil {
		t.Error("stacks are refused once the reader is back")
	}
}
