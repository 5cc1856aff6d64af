package cfi

import (
	"slices"
	"testing"
)

func TestSetRuntime(t *testing.T) {
	rows := []Row{{0, Pack(SP, maxN, 2)}, {1, Pack(Runtime, 0xffff, 3)}, {2, Pack(Runtime, 0x10000, 3)}}
	SetRuntime(rows, MaxRuntime)
	SetRuntime(rows, 5)
	if want := []Row{{0, 0xfffff_02_1}, {1, 0x5_ffff_03_9}, {2, 0}}; !slices.Equal(rows, want) {
		t.Errorf("got %x, want %x", rows, want)
	}
}

func TestMarkInterpreter(t *testing.T) {
	rows := []Row{
		{9, Pack(SP, 1, 0)},
		{10, Pack(SP, 0xffff, 2)}, {11, Pack(BP, 2, 2)}, {12, Pack(SP, 0x10000, 2)}, {13, Pack(Realigned, 1, 0)}, {14, Pack(PLT, 11, 0)},
		{15, Pack(BP, 2, 2)},
	}
	rows = MarkInterpreter(rows, 10, 15, 3)
	want := []Row{{9, 0x1_00_1}, {10, 0x3_ffff_02_d}, {11, 0x3_0002_02_e}, {12, 0}, {13, 0}, {14, 0xb_00_4}, {15, 0x2_02_2}}
	if !slices.Equal(rows, want) {
		t.Errorf("got %x, want %x", rows, want)
	}
}

func TestMarkOwned(t *testing.T) {
	const owned = 0x2_0000_00_c
	for name, test := range map[string]struct {
		start, end uint32
		want       []Row
	}{
		"within a row":  {12, 14, []Row{{0, 0}, {10, 1}, {12, owned}, {14, 1}, {20, 2}, {30, 0}}},
		"whole rows":    {10, 30, []Row{{0, 0}, {10, owned}, {30, 0}}},
		"across a row":  {5, 25, []Row{{0, 0}, {5, owned}, {25, 2}, {30, 0}}},
		"past the last": {40, 50, []Row{{0, 0}, {10, 1}, {20, 2}, {30, 0}, {40, owned}, {50, 0}}},
	} {
		if got := MarkOwned([]Row{{0, 0}, {10, 1}, {20, 2}, {30, 0}}, test.start, test.end, 2); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %x, want %x", name, got, test.want)
		}
	}
}
