package loader

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf/asm"
)

func TestSomeProgramsDoWithoutTailCalls(t *testing.T) {
	// withCallees replaces the tail call by so many functions.
	withCallees := func(count int) Functions {
		functions, body := Functions{}, asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol("jumps")}
		for i := range count {
			name := fmt.Sprint("callee", i)
			functions[name], body = asm.Instructions{asm.Return().WithSymbol(name)}, append(body, asm.Call.Label(name))
		}
		functions["jumps"] = append(body, asm.Return())
		return functions
	}
	for name, test := range map[string]struct {
		first         asm.Instruction
		kernelHasThem bool
		functions     int
	}{
		"a plain program":      {asm.Mov.Imm(asm.R0, 0), true, 2},
		"an overridden result": {asm.FnOverrideReturn.Call(), true, maxFunctions},
		"an older kernel":      {asm.Mov.Imm(asm.R0, 0), false, maxFunctions},
	} {
		l := New()
		l.Replace(Functions{"jumps": {asm.FnTailCall.Call().WithSymbol("jumps"), asm.Return()}})
		l.WithoutTailCalls(test.kernelHasThem, func(yield func(Functions, error) bool) {
			count := maxFunctions
			for yield(withCallees(count), nil) {
				count--
			}
		})
		linked, err := l.Link(asm.Instructions{test.first, asm.Call.Label("jumps"), asm.Return()})
		functions := 0
		for range splitFunctions(linked) {
			functions++
		}
		if err != nil || functions != test.functions || callsHelper(linked, asm.FnTailCall) != (test.functions == 2) {
			t.Errorf("%s has %d functions: %v", name, functions, err)
		}
	}
}
