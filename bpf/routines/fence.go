package routines

import (
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/bpf/loader"
)

// AtomicFence returns a body for Fence, for kernels with atomic fetches. BPF promises that those are full barriers.
func AtomicFence() loader.Functions {
	fetch := asm.FetchAdd.Mem(asm.RFP, asm.R0, asm.DWord, -8)
	fetch.Constant = unix.BPF_ADD | unix.BPF_FETCH // cilium/ebpf does not encode the operation itself.
	return loader.Functions{Fence: {
		loader.StartGlobal(asm.Mov.Imm(asm.R0, 0), 0).WithSymbol(Fence),
		asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord),
		fetch,
		asm.Return(),
	}}
}
