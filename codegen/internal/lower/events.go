package lower

import (
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/plan"
	"sonde/lang/checked"
	"sonde/lang/diag"
	"sonde/lang/types"
)

// wakeShift is the logarithm of how many bytes of records it takes to wake the reader.
const wakeShift = 16

// maxEventBytes has room for what join reads at the greatest max_strlen.
const maxEventBytes = 32 << 20

// maxCopiedBytes is the largest record that is put together in scratch memory.
const maxCopiedBytes = 8 << 10

// newEvent gives an event its id, and lays out arguments of these types.
func (l *lowerer) newEvent(event *plan.Event, argTypes ...*types.Type) *plan.Event {
	event.ID, event.Size = l.FirstEvent+uint32(len(l.Plan.Events)), plan.HeaderSize
	for _, t := range argTypes {
		event.Args = append(event.Args, appendArg(event, t))
	}
	if event.Size > maxEventBytes {
		l.fail("These values take %d bytes, more than the limit of %d", event.Size, maxEventBytes)
	}
	l.Plan.Events = append(l.Plan.Events, event)
	return event
}

func appendArg(event *plan.Event, t *types.Type) plan.Arg {
	arg := plan.Arg{Offset: event.Size, Type: t}
	event.Size += layout.Align(t.Size)
	return arg
}

// sendPrinted is send for the event of a call that may have a speculation and an origin.
func (l *lowerer) sendPrinted(call *checked.Call, event *plan.Event, args ...writer) {
	var offsets []int
	var tags []writer
	tag := func(x checked.Expr) *plan.Arg {
		if x == nil {
			return nil
		}
		arg := appendArg(event, x.Type())
		offsets, tags = append(offsets, arg.Offset), append(tags, l.prepare(x))
		return &arg
	}
	event.Speculation, event.Origin = tag(call.Speculation), tag(call.Origin)
	l.sendWith(event, func(record ir.Value) {
		fillWith(event, args)(record)
		for i, write := range tags {
			write(record.Plus(offsets[i]), printable)
		}
	})
}

// fillWith returns what writes the arguments of a record.
func fillWith(event *plan.Event, args []writer) func(record ir.Value) {
	return func(record ir.Value) {
		for i, write := range args {
			write(record.Plus(event.Args[i].Offset), printable)
		}
	}
}

// put adds a record to the ring, or runs full. Once the record has its room, wake gives the flags that wake the reader.
func (l *lowerer) put(event *plan.Event, fillArguments func(record ir.Value), full func(), wake func() ir.Value) {
	fill := func(record ir.Value) {
		l.Store(record, 4, ir.Const(event.ID))
		fillArguments(record)
	}
	if l.checkedEachTurn && event.Size <= maxCopiedBytes {
		// To an old verifier no two reservations are alike, so it may follow 2^n paths through n turns.
		l.scoped(func() {
			record := l.addressOf(l.reserveScratch(event.Size))
			fill(record)
			failure := l.Helper(asm.FnRingbufOutput, kernelMap(plan.Ring), record, ir.Const(event.Size), ir.Value{})
			l.Rarely(ir.Ne, failure, ir.Value{}, full)
		})
		return
	}
	record := l.Track(l.Helper(asm.FnRingbufReserve, kernelMap(plan.Ring), ir.Const(event.Size), ir.Value{}))
	l.Rarely(ir.Eq, record, ir.Value{}, full)
	fill(record)
	l.Helper(asm.FnRingbufSubmit, record, wake())
}

func (l *lowerer) send(event *plan.Event, args ...writer) { l.sendWith(event, fillWith(event, args)) }

func (l *lowerer) sendWith(event *plan.Event, fill func(record ir.Value)) {
	if l.breakpoint().FaultsIn {
		return
	}
	done := new(ir.Block)
	l.put(event, fill, func() {
		l.AtomicAdd(l.newLoss(plan.RingFull, event.Span, nil), ir.Const(1))
		l.Jump(done)
	}, func() ir.Value {
		// Waking the reader costs far more than the record, so only one that takes the backlog
		// past a multiple of the threshold does it.
		backlog := l.Helper(asm.FnRingbufQuery, kernelMap(plan.Ring), ir.Const(unix.BPF_RB_AVAIL_DATA))
		before := l.Binary(ir.Sub, backlog, ir.Const(event.Size+unix.BPF_RINGBUF_HDR_SZ))
		crossed := l.NonZero(l.Binary(ir.Shr, l.Binary(ir.Xor, backlog, before), ir.Const(wakeShift)))
		return l.Binary(ir.Shl, ir.Const(unix.BPF_RB_NO_WAKEUP), crossed)
	})
	l.Enter(done)
}

// sendControl sends an event that must not be lost: see plan.Missed.
func (l *lowerer) sendControl(event *plan.Event, argumentType *types.Type, argument ir.Value) {
	event.Span, event.Missed = l.span, &plan.Missed{Count: l.State.NewWord(), Argument: l.State.NewWord()}
	l.newEvent(event, argumentType)
	backlog, missed, done := address(plan.Word{Map: plan.Backlog}), new(ir.Block), new(ir.Block)
	l.JumpIf(ir.Ne, l.Load(backlog, layout.WordSize), l.Load(backlog.Plus(layout.WordSize), layout.WordSize), missed)
	l.put(event, fillWith(event, []writer{l.scalarWriter(argument, layout.WordSize)}), func() { l.Jump(missed) },
		func() ir.Value { return ir.Const(unix.BPF_RB_FORCE_WAKEUP) })
	l.Jump(done)
	l.Enter(missed)
	l.Store(address(event.Missed.Argument), layout.WordSize, argument)
	l.fence() // The reader takes the argument once it sees the count. It waits for programs before it acts on the backlog.
	l.AtomicAdd(address(event.Missed.Count), ir.Const(1))
	l.AtomicAdd(backlog, ir.Const(1))
	l.Enter(done)
}

func (l *lowerer) warn(message string) {
	l.send(l.newEvent(&plan.Event{Action: plan.Fault, Span: l.span, Format: message}))
}

func (l *lowerer) helperFault(message, helper string, result ir.Value, span diag.Span) {
	event := l.newEvent(&plan.Event{Action: plan.Fault, Span: span, Format: message, Helper: helper}, types.Int64)
	l.send(event, l.scalarWriter(result, layout.WordSize))
}

// checkResult warns of a helper's failure, if the user asked for that.
func (l *lowerer) checkResult(result ir.Value, helper string, span diag.Span) {
	if l.Host.WarnAll {
		l.Rarely(ir.SLt, result, ir.Value{}, func() { l.helperFault("", helper, result, span) })
	}
}

// output is the lowering of a call that passes its arguments to user space.
func output(action plan.Action) func(*lowerer, *checked.Call) {
	return func(l *lowerer, call *checked.Call) {
		args := l.prepareAll(call.Args)
		event := &plan.Event{Action: action, Span: call.At, Format: call.Text}
		if call.Format != nil {
			event.Format = call.Format.Source
		}
		argTypes := make([]*types.Type, len(args))
		for i, arg := range call.Args {
			argTypes[i] = arg.Type()
		}
		l.newEvent(event, argTypes...)
		for i, arg := range call.Args {
			switch arg.(type) {
			case *checked.Const, *checked.Bytes:
				event.Args[i].Constant = true
			}
		}
		l.sendPrinted(call, event, args...)
	}
}

// maxJoined is how many strings join reads, as in bpftrace.
const maxJoined = 16

func (l *lowerer) join(call *checked.Call) {
	array, size := l.readOfCall(call), l.MaxStrlen
	pointer := l.temporary(layout.WordSize)
	// A string that is cut has its NUL in what follows it.
	event := l.newEvent(&plan.Event{Action: plan.Join, Span: call.At, Format: call.Text}, types.Uint64, types.ArrayOf(types.StringOf(size), maxJoined), types.Uint8)
	l.sendPrinted(call, event, func(count ir.Value, _ padding) {
		texts, done, results := count.Plus(layout.WordSize), new(ir.Block), l.Track(l.Copy(ir.Value{}))
		get := func(helper asm.BuiltinFunc, to ir.Value, size int, from ir.Value) {
			l.Set(results, l.Binary(ir.Or, results, l.Helper(helper, to, ir.Const(size), from)))
		}
		l.Store(count, layout.WordSize, ir.Value{})
		l.withReader(array.from, call.Space, func(r reader) {
			for i := range maxJoined + 1 {
				get(r.bytes, pointer, layout.WordSize, l.Binary(ir.Add, array.from, ir.Const(i*layout.WordSize)))
				text := l.Load(pointer, layout.WordSize)
				l.JumpIf(ir.Eq, text, ir.Value{}, done)
				if i < maxJoined {
					get(r.text, texts.Plus(i*size), size+1, text)
				}
				l.Store(count, layout.WordSize, ir.Const(i+1))
			}
		})
		l.Enter(done)
		l.Rarely(ir.SLt, results, ir.Value{}, func() { l.countFailedRead(array, ir.Const(1)) })
	})
}

// maxPacket is the most bytes that skboutput keeps of a packet.
const maxPacket = 4096

// packet copies the linear part of a socket buffer.
func (l *lowerer) packet(call *checked.Call) ir.Value {
	skb, length, offset := l.scalar(call.Args[0]), l.scalar(call.Args[1]), l.scalar(call.Args[2])
	field := func(name string, size int) ir.Value { return l.readKernel(l.kernelField(skb, "sk_buff", name), size) }
	kept := l.Copy(l.Binary(ir.Sub, field("len", 4), field("data_len", 4)))
	l.If(ir.Gt, kept, length, func() { l.Set(kept, length) })
	result := l.Copy(ir.Const(-int(unix.EINVAL)))
	l.If(ir.Le, offset, kept, func() {
		buffer := types.BufferOf(maxPacket)
		data := l.Binary(ir.Add, field("data", layout.WordSize), offset)
		l.send(l.newEvent(&plan.Event{Action: plan.Packet, Span: call.At, Format: call.Text}, types.Uint64, types.Uint64, buffer),
			l.scalarWriter(l.bootClockPlus(0), layout.WordSize),
			l.scalarWriter(l.Binary(ir.Sub, length, offset), layout.WordSize),
			l.readBuffer(read{from: data, space: types.Kernel, span: call.At, node: call}, l.Binary(ir.Sub, kept, offset), buffer))
		l.Set(result, ir.Value{})
	})
	return l.convert(result, types.Int64, call.T)
}

func (l *lowerer) exit(call *checked.Call) {
	status := l.scalar(call.Args[0])
	l.Store(address(l.Plan.Gate), layout.WordSize, ir.Const(plan.Exited))
	l.sendControl(&plan.Event{Action: plan.Exit}, types.Int64, status)
}
