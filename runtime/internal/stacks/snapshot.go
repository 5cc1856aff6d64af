package stacks

import (
	"cmp"
	"slices"
	"sync"

	"sonde/bpf/walker"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/space"
	"sonde/usym/store"
	"sonde/usym/unwind"
)

// A snapshotWalker finishes the walks that the kernel could not, and has it given the rules that it lacked.
type snapshotWalker struct {
	kernel    *walker.Walker
	maxDepth  int
	processes *processes
	runtimes  *runtimeSet
	rules     *ruleLoader

	walk walk
	// byReason counts the walks, under "" if they are whole.
	byReason map[string]uint64
}

func newSnapshotWalker(kernel *walker.Walker, maxDepth int, p *processes, r *runtimeSet, rules *ruleLoader) *snapshotWalker {
	return &snapshotWalker{kernel: kernel, maxDepth: maxDepth, processes: p, runtimes: r, rules: rules, byReason: map[string]uint64{}}
}

// A walk is that of the snapshot in hand, and is its unwind.Process.
type walk struct {
	walker unwind.Walker
	frames []unwind.Frame

	snapshot *arrival
	view     space.View
	code     *codeFiles
	// wrong are files that the view has, but the process did not.
	wrong []*store.File
	// last saves a search for each further frame in the same mapping.
	last     space.Mapping
	lastCode unwind.Code

	lists []frameList
	// segments has the index in lists for each frame that is a segment's place.
	segments map[int]int
	// called has the runtime for each frame of a list's called code.
	called map[int]walker.Runtime
	// partial has the runtimes that list is to ask again.
	partial walker.RuntimeSet
	// list, unless nil, stands in for the kernel's steps: see threadWalker.
	list func(w *walk, frame unwind.Frame, registers *unwind.Registers)
}

func (w *walk) Word(address uint64) (uint64, bool) { return w.snapshot.word(address) }

var codeAddressMask = sync.OnceValue(walker.CodeAddressMask)

// restore is unwind.Walker's Restore.
func (w *walk) restore(link, cfa uint64) uint64 {
	return w.snapshot.realReturn(link&codeAddressMask(), cfa)
}

func (w *walk) Locate(address uint64) unwind.Code {
	if !w.enter(address) {
		return unwind.Code{}
	}
	code := w.lastCode
	code.Offset = address - w.last.Start + w.last.Offset
	return code
}

func (w *walk) enter(address uint64) (mapped bool) {
	if w.last.Start <= address && address < w.last.End {
		return true
	}
	if w.last, mapped = w.view.Mapping(address); mapped {
		if slices.Contains(w.wrong, w.last.File) {
			w.last.File = nil
		}
		w.lastCode = unwind.Code{Mapped: true, Table: w.code.rules(w.last.File)}
	}
	return mapped
}

// enterFile reports whether a frame is in a file's code, whose mapping is then the last.
func (w *walk) enterFile(frame unwind.Frame) bool {
	return w.enter(frame.Place()) && w.last.File != nil
}

// finish adds the frames of a snapshot, and returns why the stack is truncated, if it is.
// list, unless nil, is called at each frame, and adds to the lists that the kernel has sent.
func (s *snapshotWalker) finish(a *arrival, b *builder, list func(*walk, unwind.Frame, *unwind.Registers)) (reason string) {
	view := s.processes.viewOf(a)
	// The kernel's own frames teach us the keys that it uses. Its last file is the urgent one.
	if last := len(a.frames) - 1; last >= 0 && a.header.Outcome == walker.AskTable {
		s.rules.requestFor(view, a.frames[last], int(a.header.Pid))
	}
	walked := min(int(a.start.Walked), len(a.frames))
	limit := s.limitOf(a)
	s.walk.lists, s.walk.list, s.walk.partial = appendLists(s.walk.lists[:0], a.listed, a.frames[:walked]), list, 0
	reach := limit
	if list != nil || slices.ContainsFunc(a.listed, isEntry(walker.GroupEnd)) { // Groups are matched from the outermost.
		reach = max(limit, s.maxDepth)
	}
	outcome := s.unwind(a, view, reach-walked)

	if outcome != unwind.Whole && outcome != unwind.Limit && len(s.walk.frames)-len(s.walk.segments) <= nativeFrames(a.frames[walked:]) &&
		(len(s.walk.segments) == 0 || slices.ContainsFunc(a.frames, isRuntimeFrame)) {
		// The kernel got as far, and needed no history to name its frames.
		b.addFrames(view, a.frames)
	} else {
		b.addFrames(view, a.frames[:walked])
		s.addWalked(b, outcome == unwind.Whole)
	}
	if b.cut(limit) {
		outcome = unwind.Limit
	}
	for _, runtime := range s.runtimes.active {
		if runtime.number.In(a.start.Broken) {
			b.lacks = runtime
		}
	}
	reason = truncation(a, len(b.ends), outcome)
	if lacking := b.lacking(); reason == "" && lacking != nil {
		reason = lacking.missingReason()
	}
	s.byReason[reason]++
	return reason
}

func (s *snapshotWalker) limitOf(a *arrival) int { return cmp.Or(int(a.header.Limit), s.maxDepth) }

// unwind finds the native frames.
func (s *snapshotWalker) unwind(a *arrival, view space.View, limit int) (outcome unwind.Outcome) {
	w := &s.walk
	w.snapshot, w.view, w.code, w.last = a, view, s.processes.code, space.Mapping{}
	w.wrong = s.processes.contradicted(view, a.frames)
	if w.walker.Learn = nil; s.rules.tables != nil && a.live == nil {
		w.walker.Learn = s.teach
	}
	if w.walker.Intercept, w.segments, w.called = nil, nil, nil; len(w.lists) > 0 || w.list != nil {
		w.walker.Intercept = s.intercept
	}
	// The kernel has checked the frames that it has passed.
	for _, frame := range a.frames[:max(len(a.frames)-1, 0)] {
		a.framed = append(a.framed, frame.Address)
	}
	if w.walker.Framed = a.framed; w.walker.Restore == nil {
		w.walker.Restore = w.restore
	}
	w.walker.OwnStack.From, w.walker.OwnStack.To = a.start.OwnStackFrom, a.start.OwnStackTo
	w.frames, outcome = w.walker.Walk(w.frames[:0], startRegisters(&a.start), w, limit)
	return outcome
}

func startRegisters(start *walker.Start) unwind.Registers {
	registers, host := unwind.RegistersOf(start.Registers[:start.KnownRegisters]), &arch.Host.Frames
	registers.Set(host.PC, start.Pc)
	registers.Set(host.SP, start.Sp)
	registers.Set(host.FP, start.Fp)
	registers.AfterCall, registers.SavedSP = start.Exact == 0, start.SavedSp
	return registers
}

// freeIdleRules also empties the walk, whose caches would keep the rules in memory.
func (s *snapshotWalker) freeIdleRules() {
	if s.processes.code.closeIdle() {
		s.walk = walk{}
	}
}

// teach spares later stacks a snapshot at an address in code without rules.
func (s *snapshotWalker) teach(frame unwind.Frame, rule cfi.Compact) {
	w, address := &s.walk, frame.Place()
	key, offset := walker.GeneratedKey(&w.snapshot.header), w.Locate(address).Offset
	if file := w.last.File; file != nil {
		// A walk by a learnt rule would pass an interpreter's frames by.
		if key = w.code.key(file); key == 0 || s.runtimes.inspect(file).interprets(offset) {
			return
		}
	} else if offset = address; frame.Exact {
		code, _ := w.Word(address &^ (wordSize - 1))
		key += code
	}
	_ = s.kernel.Learn(key, offset, uint32(rule)) // without it, they go on taking snapshots
}

func isRuntimeFrame(frame walker.Frame) bool { return frame.Runtime != 0 && frame.IsListedFrame() }

func nativeFrames(frames []walker.Frame) (n int) {
	for _, frame := range frames {
		if !isRuntimeFrame(frame) {
			n++
		}
	}
	return n
}

func truncation(a *arrival, depth int, outcome unwind.Outcome) string {
	switch {
	case outcome == unwind.Whole, depth > 0 && depth == int(a.header.Limit):
		return ""
	case outcome == unwind.Limit:
		return reasonTooDeep
	case a.unreadable() != "":
		return a.unreadable()
	case a.start.InExecve != 0:
		return reasonInExecve
	case outcome == unwind.Unreadable && a.start.Cut != 0:
		return reasonSnapshotCut
	}
	return outcome.String()
}
