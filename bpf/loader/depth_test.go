package loader

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"
)

func TestDepthIsThatOfTheDeepestChains(t *testing.T) {
	graph := CallGraph{}
	graph.Add(slices.Concat(
		function("top", asm.StoreImm(asm.RFP, -4, 0, asm.Word), asm.Call.Label("wide"), asm.Call.Label("long")),
		// Only a helper would touch this frame.
		function("wide", asm.Mov.Reg(asm.R1, asm.RFP), asm.Mov.Imm(asm.R2, 8), asm.Add.Imm(asm.R1, -200), asm.Add.Imm(asm.R2, -400)),
		function("long", asm.LoadMem(asm.R0, asm.RFP, -40, asm.DWord), asm.LoadMem(asm.R0, asm.R1, -300, asm.DWord), asm.Call.Label("empty")),
		function("empty", asm.Mov.Imm(asm.R0, 0)),
	))
	for unit, want := range map[int]Depth{32: {32 + 224, 3}, 16: {16 + 208, 3}} {
		if got := graph.Depth(unit, "top"); got != want {
			t.Errorf("in units of %d: got %+v, want %+v", unit, got, want)
		}
	}
	if got, want := graph.Depth(32, "long", "empty"), (Depth{64 + 32, 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
