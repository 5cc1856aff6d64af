package lower

import (
	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/processor"
	"sonde/lang/types"
)

// A reader has the helpers for one address space. They clear their destination if they fail.
type reader struct {
	bytes, text asm.BuiltinFunc
	name        string
}

var readers = map[types.Space]reader{
	types.Kernel:  {asm.FnProbeReadKernel, asm.FnProbeReadKernelStr, "probe_read_kernel"},
	types.Tracked: {asm.FnProbeReadKernel, asm.FnProbeReadKernelStr, "probe_read_kernel"},
	types.User:    {asm.FnProbeReadUser, asm.FnProbeReadUserStr, "probe_read_user"},
}

// untagged drops the tag that a program may keep in an address. The kernel refuses to read
// by a tagged one, unless the program has asked it to, and one with the top bit set would pass for the kernel's.
func (l *lowerer) untagged(address ir.Value, space types.Space) ir.Value {
	bits := ir.Const(processor.Host.TagBits)
	if processor.Host.TagBits == 0 || space != types.User && space != types.AnySpace {
		return address
	}
	return l.Binary(ir.Sar, l.Binary(ir.Shl, address, bits), bits)
}

// withReader builds a read with the helpers for the address.
func (l *lowerer) withReader(from ir.Value, space types.Space, read func(reader)) {
	if space != types.AnySpace {
		read(readers[space])
		return
	}
	kernel, after := new(ir.Block), new(ir.Block)
	l.JumpIf(ir.SLt, from, ir.Value{}, kernel)
	read(readers[types.User])
	l.Jump(after)
	l.Enter(kernel)
	read(readers[types.Kernel])
	l.Enter(after)
}

func (l *lowerer) readBytes(r read, to, size ir.Value) { l.perform(r, false, to, size) }

// readText returns the length of the text with its NUL, or a negative error.
func (l *lowerer) readText(r read, to, size ir.Value) ir.Value { return l.perform(r, true, to, size) }

// readKernel reads a number that sonde itself needs.
func (l *lowerer) readKernel(from ir.Value, size int) ir.Value {
	return l.readNumber(asm.FnProbeReadKernel, from, size)
}

func (l *lowerer) readNumber(helper asm.BuiltinFunc, from ir.Value, size int) (value ir.Value) {
	l.scoped(func() {
		at := l.temporary(size)
		l.Helper(helper, at, ir.Const(size), from)
		value = l.Load(at, size)
	})
	return value
}

// kernelField returns the address of a member of one of the kernel's structs.
func (l *lowerer) kernelField(base ir.Value, structName, member string) ir.Value {
	return l.Binary(ir.Add, base, l.kernelOffset(structName, member))
}

// follow reads a member that is a pointer.
func (l *lowerer) follow(base ir.Value, structName, member string) ir.Value {
	return l.readKernel(l.kernelField(base, structName, member), layout.WordSize)
}

func (l *lowerer) kernelOffset(structName, member string) ir.Value {
	offset, err := l.Host.Types.Offset(structName, member)
	if err != nil {
		l.fail("%v", err)
	}
	return ir.Const(offset)
}

func (l *lowerer) load(x *checked.Load) writer {
	if x.T.Kind == types.String {
		return l.stringOf(l.readOfLoad(x), x.T.Size)
	}
	return l.loadRaw(x)
}

func (l *lowerer) readOfLoad(x *checked.Load) read {
	return l.newRead(x, x.Address, x.Offset, x.Space)
}

func (l *lowerer) readOfCall(call *checked.Call) read {
	return l.newRead(call, call.Args[0], 0, call.Space)
}

func (l *lowerer) loadRaw(x *checked.Load) writer {
	r := l.readOfLoad(x)
	return func(to ir.Value, _ padding) { l.readBytes(r, to, ir.Const(x.T.Size)) }
}

// readString is stringOf for a read of sonde's own, in the kernel's memory.
func (l *lowerer) readString(from ir.Value, size int, span diag.Span) writer {
	return l.stringOf(read{from: from, space: types.Kernel, span: span}, size)
}

// stringOf reads up to size characters. A string that has more is left without a NUL,
// which is how it is known to have been cut.
func (l *lowerer) stringOf(r read, size int) writer {
	return func(to ir.Value, how padding) {
		if how == exact {
			l.zero(to, size)
		}
		if size == 0 {
			return
		}
		l.Rarely(ir.Eq, l.readText(r, to, ir.Const(size)), ir.Const(size), func() { l.readLastCharacter(r, to, size) })
	}
}

// readLastCharacter replaces the NUL that the helper gives a string of the full size.
func (l *lowerer) readLastCharacter(r read, to ir.Value, size int) {
	l.withReader(r.from, r.space, func(helpers reader) {
		r := r
		r.from = l.Binary(ir.Add, r.from, ir.Const(size-1))
		l.callReader(helpers, r, false, to.Plus(size-1), ir.Const(1))
	})
}

func (l *lowerer) callReader(helpers reader, r read, text bool, to, size ir.Value) ir.Value {
	switch {
	case helpers == readers[types.User] && l.iteratesThreads():
		return l.readVisited(r, text, to, size)
	case text:
		return l.Helper(helpers.text, to, size, r.from)
	}
	return l.Helper(helpers.bytes, to, size, r.from)
}

func (l *lowerer) str(call *checked.Call) writer {
	r, size := l.readOfCall(call), call.T.Size
	if len(call.Args) == 1 {
		return l.stringOf(r, size)
	}
	limit := l.scalar(call.Args[1])
	return func(to ir.Value, how padding) {
		if how == exact {
			l.zero(to, size)
		} else {
			l.zero(to, min(size, 1))
		}
		length := l.readText(r, to, l.Clamp(limit, size))
		if size >= l.MaxStrlen && (!limit.IsConst() || uint64(limit.N) > uint64(size)) {
			l.Rarely(ir.Eq, length, ir.Const(size), func() {
				l.If(ir.Gt, limit, ir.Const(size), func() { l.readLastCharacter(r, to, size) })
			})
		}
	}
}

func (l *lowerer) buf(call *checked.Call) writer {
	r, length := l.readOfCall(call), l.scalar(call.Args[1])
	// Unlike a string, a buffer cannot show that it was cut. A larger one is on its way to be a string.
	if call.T.Size == l.MaxStrlen && !l.unusedReads[call] {
		l.Rarely(ir.Gt, length, ir.Const(call.T.Size-types.BufferHeader), func() {
			l.AtomicAdd(l.newLoss(plan.BufferCut, call.At, nil), ir.Const(1))
		})
	}
	return l.readBuffer(r, length, call.T)
}

func (l *lowerer) readBuffer(r read, length ir.Value, t *types.Type) writer {
	return func(to ir.Value, how padding) {
		if how == exact {
			l.zero(to, t.Size)
		}
		length := l.Clamp(length, t.Size-types.BufferHeader)
		l.storeScalar(to, types.BufferHeader, length)
		if t.Size > types.BufferHeader {
			l.readBytes(r, to.Plus(types.BufferHeader), length)
		}
	}
}

// withTypedPointer builds a use of a pointer that the verifier must know the type of, if it
// is not null. Everywhere else such pointers are mere numbers, so this derives it afresh from
// the probe's arguments.
func (l *lowerer) withTypedPointer(expr checked.Expr, use func(pointer ir.Value)) {
	// The derivation leaves out the expression's effects.
	l.evaluate(expr)
	null := new(ir.Block)
	use(l.typedPointer(expr, null))
	l.Enter(null)
}

func (l *lowerer) typedPointer(expr checked.Expr, null *ir.Block) ir.Value {
	follow := func(at ir.Value) ir.Value {
		pointer := l.Track(l.Load(at, layout.WordSize))
		l.JumpIf(ir.Eq, pointer, ir.Value{}, null)
		return pointer
	}
	switch x := expr.(type) {
	case *checked.Context:
		return follow(l.context.Plus(x.Offset))
	case *checked.Load:
		return follow(l.typedPointer(x.Address, null).Plus(x.Offset))
	case *checked.Convert:
		return l.typedPointer(x.X, null)
	case *checked.Block:
		return l.typedPointer(x.Result, null)
	case *checked.Binary:
		if offset, ok := x.Y.(*checked.Const); ok && x.Op == checked.Add {
			return l.typedPointer(x.X, null).Plus(int(offset.Value))
		}
	case *checked.VarRef:
		if value := l.onlyValue(x.Var); value != nil {
			return l.typedPointer(value, null)
		}
	}
	l.fail("The kernel accepts here only a pointer that is reached from the probe's arguments by fields, and by variables that are assigned once")
	return ir.Value{}
}

// onlyValue returns the expression assigned to a variable, if there is just one.
func (l *lowerer) onlyValue(v *checked.Var) checked.Expr {
	var values []checked.Expr
	walk.Each(l.plan.Probe.Body, func(node walk.Node) bool {
		if assign, ok := node.(*checked.Assign); ok && assign.Var == v {
			values = append(values, assign.X)
		}
		return true
	})
	if len(values) != 1 || walk.Any(values[0], func(node walk.Node) bool { return walk.Var(node) == v }) {
		return nil
	}
	return values[0]
}

func (l *lowerer) path(call *checked.Call) writer {
	// The helper builds the path at the end of its buffer, and leaves that copy behind.
	size := call.T.Size
	const pathMax = 4096
	at := l.temporary(pathMax)
	start := l.Copy(ir.Value{})
	l.withTypedPointer(call.Args[0], func(path ir.Value) {
		length := l.Helper(asm.FnDPath, path, at, ir.Const(pathMax))
		l.checkResult(length, "d_path", call.At)
		l.If(ir.SGt, length, ir.Value{}, func() {
			// A path that is too long loses its front.
			l.Set(start, l.Binary(ir.Add, l.Opaque(at), l.Binary(ir.Sub, length, l.Clamp(length, size))))
		})
	})
	return func(to ir.Value, _ padding) {
		l.zero(to, size)
		l.Helper(asm.FnProbeReadKernelStr, to, ir.Const(size), start)
	}
}

func (l *lowerer) socketCookie(call *checked.Call) ir.Value {
	cookie := l.Copy(ir.Value{})
	l.withTypedPointer(call.Args[0], func(socket ir.Value) { l.Set(cookie, l.Helper(asm.FnGetSocketCookie, socket)) })
	return cookie
}
