package lower

// Loops and the parts of a long probe are functions of their own. They share the probe's variables
// through scratch memory, and keep nothing in their frames but spills.

import (
	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
	"sonde/codegen/internal/layout"
	"sonde/codegen/internal/walk"
	"sonde/lang/checked"
)

// What a function returns to the helper, or to the function, that calls it for each turn.
var goOn, stop = ir.Const(0), ir.Const(1)

// callerState is what a function inherits from the one that calls it.
type callerState struct {
	// watchdog is that of the outermost loop, or nil outside all loops.
	watchdog *watchdog
	// walkedAhead has UStack or KStack if the main function has walked every such stack that this code names.
	walkedAhead []checked.Intrinsic
	// checkedEachTurn is set if the verifier follows this code again for each turn of a loop.
	checkedEachTurn bool
}

// needsFunction reports whether the node itself runs as a function.
func needsFunction(node walk.Node) bool {
	return walk.IsLoop(node) || iteratesMap(node) || iteratesBuckets(node)
}

// iteratesMap reports whether the node itself goes over the rows of a map.
func iteratesMap(node walk.Node) bool {
	call, isCall := node.(*checked.Call)
	_, isLoop := node.(*checked.ForMap)
	return isLoop || isCall && call.Fn == checked.MapLen
}

// makeEnvironment puts two pointers in the frame, where alone the verifier remembers what they are.
func (l *lowerer) makeEnvironment(context ir.Value) {
	l.environment = l.addressOf(l.reserveInFrame(2 * layout.WordSize))
	l.Store(l.environment, layout.WordSize, context)
	l.Store(l.environment.Plus(layout.WordSize), layout.WordSize, l.scratch)
}

func (l *lowerer) newCallee() *lowerer {
	f := l.newFunction(l.uniqueName("loop"), l.span)
	f.depth, f.callerState = l.depth+1, l.callerState
	return f
}

// newCallback starts a function whose last parameter is the environment.
func (l *lowerer) newCallback(paramCount int) (f *lowerer, params []ir.Value) {
	f = l.newCallee()
	for range paramCount {
		params = append(params, f.Param())
	}
	f.environment = params[paramCount-1]
	f.useScratch(f.Load(f.environment.Plus(layout.WordSize), layout.WordSize))
	f.context = f.Track(f.Load(f.environment, layout.WordSize))
	return f, params
}

// newGlobal starts a function that the verifier checks apart from its callers. On Linux 5.10 that
// can take no pointer. So its parameter is the index of the slot of scratch memory, and it has no
// context: see passContext.
func (l *lowerer) newGlobal() *lowerer {
	f := l.newCallee()
	f.Func.Global = true
	index := f.addressOf(f.reserveInFrame(layout.WordSize))
	f.Store(index, 4, f.Param())
	slot := f.Track(f.Helper(asm.FnMapLookupElem, kernelMap(f.pool), index))
	f.Rarely(ir.Eq, slot, ir.Value{}, func() { f.Return(stop) })
	f.useScratch(f.Copy(slot))
	f.context = f.Func.NewReg(true)
	return f
}

// slotIndex works out what newGlobal takes. An array's values lie evenly spaced.
func (l *lowerer) slotIndex() ir.Value {
	var slots [2]ir.Value
	key := l.temporary(layout.WordSize)
	for index := range slots {
		l.Store(key, 4, ir.Const(index))
		slots[index] = l.Opaque(l.lookup(l.pool, key))
	}
	return l.Binary(ir.Div, l.Binary(ir.Sub, l.Opaque(l.scratch), slots[0]), l.Binary(ir.Sub, slots[1], slots[0]))
}

func (l *lowerer) pointer() ir.Value { return ir.Value{Kind: ir.Function, Name: l.Func.Name} }

// returnThrough makes a return from the probe leave word of itself, and go to a block that ends this function.
func (l *lowerer) returnThrough(end *ir.Block) {
	l.finish = func(result ir.Value) {
		l.returns++
		l.Store(l.addressOf(l.returned), layout.WordSize, ir.Const(1))
		l.Store(l.addressOf(l.returned).Plus(layout.WordSize), layout.WordSize, result)
		l.Jump(end)
	}
}

// passingOnReturn builds calls of functions, and goes on with a return from the probe that ended one.
func (l *lowerer) passingOnReturn(build func()) {
	before := l.returns
	if build(); l.returns > before {
		returned := l.addressOf(l.returned)
		l.If(ir.Ne, l.Load(returned, layout.WordSize), ir.Value{}, func() {
			l.finish(l.Load(returned.Plus(layout.WordSize), layout.WordSize))
		})
	}
}

// callback builds a function that runs one turn. Break leads through stopping.
func (l *lowerer) callback(paramCount int, turn func(l *lowerer, params []ir.Value), stopping func(l *lowerer)) ir.Value {
	f, params := l.newCallback(paramCount)
	f.loop = loop{exit: new(ir.Block), next: new(ir.Block)}
	f.returnThrough(f.loop.exit)
	f.scoped(func() { turn(f, params) })
	f.Enter(f.loop.next)
	f.Return(goOn)
	f.Enter(f.loop.exit)
	if stopping != nil {
		stopping(f)
	}
	f.Return(stop)
	return f.pointer()
}

// passContext has this function read from the context what some others would, and leave it in
// scratch memory for them. It reports false if one needs the context itself.
func (l *lowerer) passContext(functions []*lowerer) bool {
	type question struct {
		op     ir.Op
		size   int
		offset int64
		helper asm.BuiltinFunc
	}
	answers := map[question]home{}
	for _, f := range functions {
		for instr, arg := range f.Func.Reads() {
			if arg.Reg != f.context.Reg {
				continue
			}
			// The helpers that take only the context have no effects.
			if instr == nil || len(instr.Args) > 1 || instr.Callee != "" || f.Func.Tracked[instr.Dst] {
				return false
			}
			asked := question{instr.Op, instr.Size, arg.N, instr.Helper}
			if _, known := answers[asked]; !known {
				answers[asked] = l.reserveUnusedWord()
				l.Store(l.addressOf(answers[asked]), layout.WordSize, l.Like(instr, l.context.Plus(int(arg.N))))
			}
			*instr = ir.Instr{Op: ir.Load, Size: layout.WordSize, Dst: instr.Dst, Args: []ir.Value{f.addressOf(answers[asked])}, Source: instr.Source}
		}
	}
	return true
}

// reserveUnusedWord takes scratch memory that no code so far uses, even for a while.
func (l *lowerer) reserveUnusedWord() home {
	l.ScratchBytes += layout.WordSize
	return home{offset: l.ScratchBytes - layout.WordSize, inScratch: true}
}
