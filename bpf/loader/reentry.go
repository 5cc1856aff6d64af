package loader

import (
	"os"
	"slices"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// onTaskStack keeps a program's frames on the running task's own stack.
//
// From Linux 6.13, a function with a frame of 64 bytes or more gets a private stack, one
// for each CPU. But a uprobe can be preempted, and the next task to hit it on that CPU then
// overwrites the frame.
func onTaskStack(kind ebpf.ProgramType, main asm.Instructions) asm.Instructions {
	if kind != ebpf.Kprobe && kind != ebpf.TracePoint || interpreted() {
		return main
	}
	return withoutPrivateStack(main)
}

// withoutPrivateStack adds a tail call that is never reached, as the kernel gives none to a program that holds one.
func withoutPrivateStack(main asm.Instructions) asm.Instructions {
	return slices.Concat(asm.Instructions{
		asm.Mov.Imm(asm.R0, 0),
		{OpCode: asm.JEq.Op(asm.ImmSource), Dst: asm.R0, Offset: 1},
		asm.FnTailCall.Call(),
	}, main)
}

// The interpreter has no private stacks, and refuses tail calls beside calls of functions.
var interpreted = sync.OnceValue(func() bool {
	setting, _ := os.ReadFile("/proc/sys/net/core/bpf_jit_enable") // Most kernels that lack it always compile.
	return string(setting) == "0\n"
})
