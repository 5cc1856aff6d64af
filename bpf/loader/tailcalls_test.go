package loader

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"
)

func TestSomeProgramsDoWithoutTailCalls(t *testing.T) {
	l := New()
	l.Replace(Functions{
		"harmless": {asm.Return().WithSymbol("harmless")},
		"calls":    {asm.Call.Label("jumps").WithSymbol("calls"), asm.Return()},
		"jumps":    {asm.FnTailCall.Call().WithSymbol("jumps"), asm.Return()},
	})
	l.WithoutTailCalls(func() (Functions, error) { return Functions{"jumps": {asm.Return().WithSymbol("jumps")}}, nil })
	pointer := asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R2, Src: asm.PseudoFunc, Constant: -1}
	for name, test := range map[string]struct {
		first asm.Instruction
		keeps bool
	}{
		"a callback that makes none": {pointer.WithReference("harmless"), true},
		"a callback that makes one":  {pointer.WithReference("calls"), false},
		"an overridden result":       {asm.FnOverrideReturn.Call(), false},
	} {
		linked, err := l.Link(asm.Instructions{test.first, asm.Call.Label("calls"), asm.Return()})
		if kept := slices.ContainsFunc(linked, func(i asm.Instruction) bool { return isHelper(&i, asm.FnTailCall) }); err != nil || kept != test.keeps {
			t.Errorf("with %s: %v\n%v", name, err, linked)
		}
	}
}
