package stacks

import (
	"slices"
	"strings"

	"sonde/bpf/walker"
	"sonde/usym/store"
)

// tracerCallers start the names of the kernel's functions that lie between an event and its probe.
var tracerCallers = []string{"bpf_trace_run", "__bpf_trace_", "__traceiter_", "bpf_trampoline_"}

// maxTracerFrames covers those, and as many calls as a BPF program can nest.
const maxTracerFrames = 12

// kernelFrames adds and names the frames of kstack.
type kernelFrames struct {
	options *Options
	warned  bool
}

func (k *kernelFrames) add(d *draft, frames []walker.Frame) {
	for i, frame := range frames {
		kind := kindOf(frame.Exact != 0)
		k.options.KernelSymbols.Hold(within(frame.Address, kind))
		d.add(place{Frame: store.Frame{Kind: kind}, kernel: true}, frame.Address)
		if k.options.Config.DropTracerFrames && i < maxTracerFrames && k.callsTracer(within(frame.Address, kind)) {
			d.cut(0)
		}
	}
}

func (k *kernelFrames) callsTracer(address uint64) bool {
	symbol, _ := k.options.KernelSymbols.Resolve(address)
	return slices.ContainsFunc(tracerCallers, func(prefix string) bool { return strings.HasPrefix(symbol.Name, prefix) })
}

func (k *kernelFrames) name(frame *Frame, kind store.Kind) {
	if symbol, ok := k.options.KernelSymbols.Resolve(within(frame.Address, kind)); ok {
		frame.File, frame.Symbol, frame.Offset = symbol.Module, symbol.Name, frame.Address-symbol.Address
	} else if err := k.options.KernelSymbols.Err(); err != nil && !k.warned {
		k.warned = true
		k.options.Warn(err.Error())
	}
}
