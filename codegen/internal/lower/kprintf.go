package lower

import (
	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/probe"
	"sonde/lang/types"
)

// maxSeqArgs is the most arguments that bpf_seq_printf takes.
const maxSeqArgs = 12

// kernelFormat evaluates a call for the kernel's own printf. It returns the format's
// address and size, and each argument as a number.
func (l *lowerer) kernelFormat(call *checked.Call) (format, size ir.Value, args []ir.Value) {
	for _, arg := range call.Args {
		switch t := arg.Type(); t.Kind {
		case types.Int, types.Bool, types.Pointer:
			args = append(args, l.scalar(arg))
		case types.String:
			text := l.temporary(t.Size + 1)
			l.prepare(arg)(text, exact)
			l.zero(text.Plus(t.Size), 1)
			args = append(args, l.Opaque(text))
		default:
			l.fail("The kernel formats this output, and knows only integers and strings, not %s", t)
		}
	}
	text := call.Format.Source + "\x00"
	return l.constantData([]byte(text)), ir.Const(len(text)), args
}

func (l *lowerer) debugf(call *checked.Call) {
	format, size, args := l.kernelFormat(call)
	l.checkResult(l.Helper(asm.FnTracePrintk, append([]ir.Value{format, size}, args...)...), "trace_printk", call.At)
}

// printf goes to user space, except in a pinned iterator: that outlives sonde, and writes
// to whoever reads its file.
func (l *lowerer) printf(call *checked.Call) {
	if l.plan.Probe.Kind != probe.Iter || l.plan.Targets[0].Path == "" {
		output(plan.Printf)(l, call)
		return
	}
	format, size, args := l.kernelFormat(call)
	if len(args) > maxSeqArgs {
		l.fail("printf in a pinned iterator takes at most %d arguments", maxSeqArgs)
	}
	words := l.temporary(len(args) * layout.WordSize)
	for i, arg := range args {
		l.Store(words.Plus(i*layout.WordSize), layout.WordSize, arg)
	}
	// Every iterator's context starts with a pointer to its bpf_iter_meta, and that with one to its file.
	file := l.Track(l.Load(l.Track(l.Load(l.context, layout.WordSize)), layout.WordSize))
	l.checkResult(l.Helper(asm.FnSeqPrintf, file, format, size, words, ir.Const(len(args)*layout.WordSize)), "seq_printf", call.At)
}
