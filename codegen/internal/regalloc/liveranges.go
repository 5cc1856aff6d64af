package regalloc

import (
	"math"
	"slices"

	"github.com/cilium/ebpf/asm"

	"sonde/codegen/internal/ir"
)

const forever = math.MaxInt

// A liveRange is the span of positions over which a register holds a value. An instruction reads
// its operands before it writes, so one range may start where another ends.
type liveRange struct {
	reg        ir.Reg
	start, end int
	spansCall  bool
	// mayOverflow is set if scratch memory will do for a spill.
	mayOverflow bool
	// A move is saved by taking the register wanted, or else that of source.
	wanted asm.Register
	source ir.Reg
}

type rangeFinder struct {
	byReg   []*liveRange
	ordered []*liveRange
	// calls has the positions of the calls, and loops the first and last position of each loop.
	calls []int
	loops [][2]int
}

// findLiveRanges returns them in order of their start.
func findLiveRanges(f *ir.Func) []*liveRange {
	finder := rangeFinder{byReg: make([]*liveRange, len(f.Tracked))}
	for i, param := range f.Params {
		finder.mention(param, 0).wanted = asm.R1 + asm.Register(i)
	}
	starts := make([]int, len(f.Blocks))
	position := 1
	for _, block := range f.Blocks {
		starts[block.Index] = position
		for i := range block.Instrs {
			finder.instr(&block.Instrs[i], position)
			position++
		}
		finder.read(block.Args, position)
		for _, next := range block.Next {
			if next.Index <= block.Index {
				finder.loops = append(finder.loops, [2]int{starts[next.Index], position + 1})
			}
		}
		position += 2
	}
	for _, l := range finder.ordered {
		finder.extendOverLoops(l)
		next, _ := slices.BinarySearch(finder.calls, l.start+1)
		l.spansCall = next < len(finder.calls) && finder.calls[next] < l.end
	}
	return finder.ordered
}

func (f *rangeFinder) instr(instr *ir.Instr, position int) {
	f.read(instr.Args, position)
	if instr.Op == ir.Call {
		f.calls = append(f.calls, position)
		for i, arg := range instr.Args {
			if arg.Kind == ir.Register {
				f.byReg[arg.Reg].wanted = asm.R1 + asm.Register(i)
			}
		}
	}
	if instr.Dst == 0 {
		return
	}
	l := f.mention(instr.Dst, position)
	// An assignment that is never read still overwrites its register.
	l.end = position + 1
	if l.start == position && len(instr.Args) > 0 {
		l.source = instr.Args[0].Reg
	}
}

func (f *rangeFinder) read(operands []ir.Value, position int) {
	for _, operand := range operands {
		if operand.Kind == ir.Register {
			f.mention(operand.Reg, position)
		}
	}
}

func (f *rangeFinder) mention(reg ir.Reg, position int) *liveRange {
	if f.byReg[reg] == nil {
		f.byReg[reg] = &liveRange{reg: reg, start: position}
		f.ordered = append(f.ordered, f.byReg[reg])
	}
	// Parameters all arrive at once, so even an unused one may not share a register.
	f.byReg[reg].end = max(position, 1)
	return f.byReg[reg]
}

// extendOverLoops relies on the loops being in order of their end, so inner ones come first.
func (f *rangeFinder) extendOverLoops(l *liveRange) {
	first, _ := slices.BinarySearchFunc(f.loops, l.end, func(loop [2]int, end int) int { return loop[1] - end })
	for _, loop := range f.loops[first:] {
		if l.start < loop[0] && loop[0] <= l.end {
			l.end = loop[1]
		}
	}
}
