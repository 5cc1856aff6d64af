package loader

import (
	"strings"
	"testing"

	"github.com/cilium/ebpf/asm"
)

func TestCallbackMayNotLeadToATailCall(t *testing.T) {
	pointer := asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R2, Src: asm.PseudoFunc, Constant: -1}
	functions := asm.Instructions{
		asm.Return().WithSymbol("harmless"),
		asm.Call.Label("jumps").WithSymbol("calls"), asm.Return(),
		asm.FnTailCall.Call().WithSymbol("jumps"), asm.Return(),
	}
	for callback, refused := range map[string]bool{"harmless": false, "calls": true} {
		_, err := New().Link(append(asm.Instructions{pointer.WithReference(callback), asm.Call.Label("calls"), asm.Return()}, functions...))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "tail call in jumps") {
			t.Errorf("with the callback %s: %v", callback, err)
		}
	}
}
