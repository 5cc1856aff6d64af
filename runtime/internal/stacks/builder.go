package stacks

import (
	"hash/crc32"
	"math/bits"
	"slices"
	"strings"
	"unique"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/usym/perfmap"
	"sonde/usym/space"
	"sonde/usym/store"
)

// A builder ties the frames of one user stack to what will name them.
type builder struct {
	*draft
	processes *processes
	runtimes  *runtimeSet
	header    *walker.StackHeader
	// withLines gives runtimes' frames their files and lines.
	withLines bool

	// perfMap is set at the first generated frame, and moment to the event's place in it.
	perfMap *perfmap.Map
	moment  perfmap.Moment
	// lacks is a runtime that had frames which the stack may not have.
	lacks *activeRuntime
	// compilers are those that a native frame is in, and placed the runtimes that the stack has frames of.
	compilers, placed walker.RuntimeSet
	hasGenerated      bool
	functions         []runtimes.Function
	// ends has the depth after each frame as the kernel counts them, where one may stand for several that were inlined.
	ends []int
	// identifies has names gather what each frame adds to the identity that the kernel would have given.
	identifies bool
	names      []uint64
}

// addFrames adds some that the kernel has found.
func (b *builder) addFrames(view space.View, frames []walker.Frame) {
	for _, frame := range frames {
		switch {
		case frame.Runtime != 0:
			b.addRuntimeFrame(frame)
		case b.header.Kind == walker.KindSymbol:
			b.addNative(view, b.processes.locateSymbol(view, frame), frame.Address)
		default:
			b.addNative(view, b.processes.locate(view, frame), frame.Address)
		}
	}
}

// addNative adds a frame of machine code. Code with no file may have a name in its process's perf map.
func (b *builder) addNative(view space.View, frame store.Frame, address uint64) {
	p := place{Frame: frame, space: view.ID()}
	if perfMaps := b.processes.perfMaps; frame.File == nil && perfMaps != nil && b.pid != 0 {
		if b.perfMap == nil {
			b.perfMap = perfMaps.Of(int(b.pid), view.ID())
			b.moment = b.perfMap.At(b.header.Time, perfmap.Stamp(b.header.Stamp))
		}
		p.perfMap, p.use = b.perfMap, b.perfMap.UseAt(within(address, frame.Kind), b.moment)
	}
	if frame.File == nil && !b.hasGenerated && b.lacks == nil {
		b.lacks = b.runtimes.listerOfGenerated(view)
	}
	b.add(p, address)
	b.ends, b.hasGenerated = append(b.ends, b.depth()), b.hasGenerated || frame.File == nil
	if b.identifies {
		var key uint64
		if frame.File != nil {
			key = b.processes.code.key(frame.File)
		}
		b.names = append(b.names, walker.NativeName(b.header, key, frame.Offset, address))
	}
	if found := b.runtimes.inspect(frame.File); found.problem != nil {
		b.lacks = found.runtime
	} else if found.build != nil && found.build.Compiles {
		b.compilers |= 1 << found.runtime.number
	}
}

// lacking returns a runtime whose frames the stack lacks, or nil. It does if it has generated code and none
// of a compiler's frames, unless those may lie past the N of ustack(N).
func (b *builder) lacking() *activeRuntime {
	if absent := b.compilers &^ b.placed; b.lacks == nil && absent != 0 && b.hasGenerated && len(b.ends) != int(b.header.Limit) {
		return b.runtimes.byNumber[bits.TrailingZeros16(absent)]
	}
	return b.lacks
}

// cut reports whether the kernel would have counted more frames than a limit.
func (b *builder) cut(limit int) (over bool) {
	if over = len(b.ends) > limit; over {
		b.ends = b.ends[:limit]
		b.draft.cut(b.ends[limit-1])
	}
	return over
}

// addRuntimeFrame adds no more than will be shown, so that stacks that look the same are.
func (b *builder) addRuntimeFrame(frame walker.Frame) {
	b.functions = b.runtimes.byNumber[frame.Runtime].Reader.Name(b.functions[:0], frame, int(b.pid), b.withLines)
	for _, function := range b.functions {
		b.add(place{function: unique.Make(function)}, 0)
	}
	b.ends, b.placed = append(b.ends, b.depth()), b.placed|1<<frame.Runtime
	if b.identifies {
		b.names = append(b.names, walker.RuntimeName(frame))
	}
}

// identity returns the one that the same stack has in any probe.
func (b *builder) identity(w *walker.Walker) uint64 {
	var generation uint64
	if b.perfMap != nil {
		generation = b.perfMap.Generation()
	}
	return w.Identity(b.header, b.names[:len(b.ends)], generation, b.outcome())
}

// outcome returns how the kernel's walk would have ended. A reason that only user space has gets a number of its own.
func (b *builder) outcome() walker.Outcome {
	switch {
	case strings.HasSuffix(b.truncated, framesMissing):
		return walker.FramesMissing
	case len(b.ends) > 0 && len(b.ends) == int(b.header.Limit):
		return walker.Cut
	case b.truncated == "":
		return walker.Whole
	case slices.Contains(kernelReasons[:], b.truncated):
		return walker.Outcome(slices.Index(kernelReasons[:], b.truncated))
	}
	return walker.Outcome(crc32.ChecksumIEEE([]byte(b.truncated)))
}
