package ir_test

import (
	"testing"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
)

func TestEveryPathMustAssignARegister(t *testing.T) {
	random := func(b *ir.Builder) ir.Value { return b.Helper(asm.FnGetPrandomU32) }
	maybe := func(b *ir.Builder, body func()) { b.If(ir.Ne, random(b), ir.Value{}, body) }
	claim := func(b *ir.Builder) { b.Func.Overflow = b.Track(b.Call("claim")) }
	for name, test := range map[string]struct {
		build            func(b *ir.Builder, x ir.Value)
		overflows, sound bool
	}{
		"one branch": {build: func(b *ir.Builder, x ir.Value) { maybe(b, func() { b.Set(x, random(b)) }) }},
		"both branches": {sound: true, build: func(b *ir.Builder, x ir.Value) {
			after := new(ir.Block)
			maybe(b, func() { b.Set(x, random(b)); b.Jump(after) })
			b.Set(x, random(b))
			b.Enter(after)
		}},
		"only a later turn": {build: func(b *ir.Builder, x ir.Value) {
			head := new(ir.Block)
			b.Enter(head)
			maybe(b, func() { b.Set(x, random(b)); b.Jump(head) })
		}},
		"spilled after the claim":  {overflows: true, sound: true, build: func(b *ir.Builder, x ir.Value) { claim(b); b.Set(x, random(b)) }},
		"spilled before the claim": {overflows: true, build: func(b *ir.Builder, x ir.Value) { b.Set(x, random(b)); claim(b) }},
		"spilled past the claim":   {overflows: true, build: func(b *ir.Builder, x ir.Value) { maybe(b, func() { claim(b) }); b.Set(x, random(b)) }},
	} {
		b := ir.NewBuilder("f", new(ir.Budget(100)))
		x := b.Func.NewReg(false)
		test.build(b, x)
		b.Return(x)
		err := b.Func.CheckAssignments(func(reg ir.Reg) bool { return test.overflows && reg == x.Reg })
		if (err == nil) != test.sound {
			t.Errorf("%s: got %v for\n%s", name, err, b.Func)
		}
	}
}
