package values

import (
	"cmp"
	"hash/fnv"
	"hash/maphash"

	"sonde/lang/types"
	"sonde/runtime/internal/report"
	"sonde/runtime/internal/stacks"
	"sonde/usym/elffile"
)

// A nameQuery is all that a named stack or symbol depends on.
type nameQuery struct {
	kind     types.Kind
	identity uint64
	mode     types.StackMode
}

// A named is a *report.Stack or a report.Symbol.
type named struct {
	value report.Value
	// digest is zero until it is asked for.
	digest Digest
}

// A Digest stands for a stack or a symbol in a map's key.
type Digest struct {
	// Value is equal for those that have the same value, whatever their identities.
	Value uint64
	// Rank orders them alike in every run, which identities do not.
	Rank uint64
}

var seed = maphash.MakeSeed()

// Final returns the lasting identity of a stack or a symbol, whose own may be provisional.
func (d *Decoder) Final(v Value) uint64 {
	if v.Type.Kind == types.KSym || v.Word() == 0 {
		return v.Word()
	}
	return d.Stacks.Canonical(v.Word())
}

// Digest returns that of a stack or a symbol.
func (d *Decoder) Digest(v Value) Digest {
	n := d.name(v)
	if n.digest != (Digest{}) {
		return n.digest
	}
	switch value := n.value.(type) {
	case *report.Stack:
		n.digest.Value, d.scratch = value.Hash(), report.Style{}.AppendStack(d.scratch[:0], value)
	case report.Symbol:
		n.digest.Value, d.scratch = maphash.String(seed, string(value)), append(d.scratch[:0], value...)
	}
	rank := fnv.New64a()
	rank.Write(d.scratch)
	n.digest.Rank = rank.Sum64()
	return n.digest
}

// ForgetNames has stacks and symbols named anew, with any debug files that have come since.
func (d *Decoder) ForgetNames() {
	d.names, d.frames = cache[nameQuery, *named]{}, cache[frameQuery, *report.Frame]{}
}

func (d *Decoder) name(v Value) *named {
	mode := v.Type.Stack.Mode
	if mode == types.NamesMode && d.ForProfile {
		mode = types.BpftraceMode
	}
	return d.names.get(nameQuery{v.Type.Kind, d.Final(v), mode}, func() (*named, int) {
		if IsStack(v.Type) {
			stack := d.stack(v.Word(), mode)
			return &named{value: stack}, stack.Bytes()
		}
		symbol := d.symbol(v)
		return &named{value: report.Symbol(symbol)}, len(symbol)
	})
}

// resolve allows for an empty stack in a script that never walks one, and so has no stack service.
func (d *Decoder) resolve(identity uint64) stacks.Stack {
	if identity == 0 {
		return stacks.Stack{}
	}
	return d.Stacks.Resolve(identity)
}

func (d *Decoder) stack(identity uint64, mode types.StackMode) *report.Stack {
	resolved := d.resolve(identity)
	stack := &report.Stack{Frames: make([]*report.Frame, len(resolved.Frames)), Truncated: resolved.Truncated, Mode: report.Mode(mode)}
	for i := range resolved.Frames {
		stack.Frames[i] = d.frame(&resolved.Frames[i])
	}
	if len(stack.Frames) == 0 && d.Config.DropErrorOnlyStacks {
		stack.Truncated = ""
	}
	return stack
}

// frameBytes is about the size of a report.Frame, whose strings are the stack service's.
const frameBytes = 160

// A frameQuery tells nearly all frames apart, and is quick to hash.
type frameQuery struct {
	address  uint64
	function string
	line     int
}

// frame returns one copy for all the stacks that pass through a place.
func (d *Decoder) frame(f *stacks.Frame) *report.Frame {
	line := report.Line{Function: f.Symbol, File: f.Source.File, Number: f.Line}
	mapping := report.Mapping{Path: f.File, BuildID: f.BuildID}
	convert := func() *report.Frame {
		frame := &report.Frame{Kind: kindOf(f), Line: line, Mapping: mapping, Address: f.Address, FileOffset: f.FileOffset, Offset: f.Offset, Start: f.Start}
		for _, inlined := range f.Inlined {
			frame.Inlined = append(frame.Inlined, report.Line{Function: inlined.Function, File: inlined.File, Number: inlined.Line})
		}
		return frame
	}
	shared := d.frames.get(frameQuery{f.Address, f.Symbol, f.Line}, func() (*report.Frame, int) { return convert(), frameBytes })
	if shared.Line != line || shared.Mapping != mapping || shared.FileOffset != f.FileOffset || shared.Offset != f.Offset {
		return convert()
	}
	return shared
}

func kindOf(f *stacks.Frame) report.FrameKind {
	switch {
	case f.Kernel:
		return report.Kernel
	case f.Interpreted:
		return report.Interpreted
	case f.Generated:
		return report.Generated
	}
	return report.Native
}

func (d *Decoder) symbol(v Value) string {
	if v.Type.Kind == types.KSym {
		return string(d.appendKernelSymbol(nil, v.Word()))
	}
	switch frames := d.resolve(v.Word()).Frames; {
	case len(frames) == 0:
		return "[unknown]"
	case v.Type.Stack.Mode == types.CppTypeMode:
		return cmp.Or(elffile.DemangleType(d.Stacks.Text(v.Word())), "[unknown]")
	case frames[0].Symbol == "":
		return string(report.AppendUnnamed(nil, frames[0].Address))
	default:
		return frames[0].Symbol
	}
}

func (d *Decoder) appendKernelSymbol(dst []byte, address uint64) []byte {
	if symbol, ok := d.Kernel.Resolve(address); ok {
		return append(dst, symbol.Name...)
	}
	if err := d.Kernel.Err(); err != nil && !d.warnedOfKernel {
		d.warnedOfKernel = true
		d.Warn(err.Error())
	}
	return report.AppendUnnamed(dst, address)
}
