package stacks

import (
	"slices"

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
}

func (w *walk) Word(address uint64) (uint64, bool) { return w.snapshot.word(address) }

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

// finish adds the frames of a snapshot, and returns why the stack is truncated, if it is. list, unless nil,
// is called once the native frames are known, and fills in what interpreters would have in the kernel.
func (s *snapshotWalker) finish(a *arrival, b *builder, list func(w *walk, limit int)) (reason string) {
	view := s.processes.viewOf(a)
	// The kernel's own frames teach us the keys that it uses. Its last file is the urgent one.
	if last := len(a.frames) - 1; last >= 0 && a.header.Outcome == walker.AskTable {
		s.rules.requestFor(view, a.frames[last], int(a.header.Pid))
	}
	walked := min(int(a.start.Walked), len(a.frames))
	limit := int(a.header.Limit)
	if limit == 0 {
		limit = s.maxDepth
	}
	outcome := s.unwind(a, view, limit-walked)
	if list != nil {
		list(&s.walk, limit)
	}

	if outcome != unwind.Whole && outcome != unwind.Limit && len(s.walk.frames) <= nativeFrames(a.frames[walked:]) {
		// The kernel got as far, and needed no history to name its frames.
		b.addFrames(view, a.frames)
	} else {
		b.addFrames(view, a.frames[:walked])
		if s.addWalked(b, newFrameLists(a)); b.cut(limit) {
			outcome = unwind.Limit
		}
	}
	for _, runtime := range s.runtimes.active {
		if runtime.number.In(a.start.Broken) {
			b.lacks = runtime
		}
	}
	reason = truncation(a, b.depth(), outcome)
	if outcome == unwind.Whole && b.lacks != nil && b.depth() != int(a.header.Limit) {
		reason = b.lacks.missingReason()
	}
	s.byReason[reason]++
	return reason
}

// unwind finds the native frames.
func (s *snapshotWalker) unwind(a *arrival, view space.View, limit int) (outcome unwind.Outcome) {
	w := &s.walk
	w.snapshot, w.view, w.code, w.last = a, view, s.processes.code, space.Mapping{}
	w.wrong = s.processes.contradicted(view, a.frames)
	if w.walker.Learn = nil; s.rules.tables != nil && a.live == nil {
		w.walker.Learn = s.teach
	}
	// The kernel has checked the frames that it has passed.
	for _, frame := range a.frames[:max(len(a.frames)-1, 0)] {
		a.framed = append(a.framed, frame.Address)
	}
	w.walker.Framed = a.framed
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
		if key = w.code.key(file); key == 0 || s.runtimes.inspect(file).interprets() {
			return
		}
	} else if offset = address; frame.Exact {
		code, _ := w.Word(address &^ (wordSize - 1))
		key += code
	}
	_ = s.kernel.Learn(key, offset, uint32(rule)) // without it, they go on taking snapshots
}

func nativeFrames(frames []walker.Frame) (n int) {
	for _, frame := range frames {
		if frame.Runtime == 0 {
			n++
		}
	}
	return n
}

// addWalked adds the native frames that have been found, and among them those that interpreters have listed.
func (s *snapshotWalker) addWalked(b *builder, lists frameLists) {
	w, pid := &s.walk, int(b.pid)
	pointers, asked := w.walker.StackPointers(), w.snapshot.start.Asked
	var requested *store.File
	var passed walker.RuntimeSet
	for i, frame := range w.frames {
		found := store.Frame{Kind: kindOf(frame.Exact)}
		if w.enterFile(frame) {
			found = w.last.Frame(frame.Address, found.Kind)
		}
		if found.File != nil && found.File != requested {
			requested = found.File
			s.rules.request(requested, pid)
			if file := s.runtimes.inspect(requested); file.interprets() {
				if runtime := file.runtime; !runtime.number.In(asked | passed) {
					s.runtimes.hint(pid, w.last)
					b.lacks = runtime
					runtime.tooEarly++
				}
				passed |= 1 << file.runtime.number
			}
		}
		b.addNative(w.view, found, frame.Address)
		if i+1 < len(pointers) {
			lists.place(b, pointers[i], pointers[i+1])
		}
	}
	for _, left := range lists {
		if len(left) > 0 && walker.Runtime(left[0].Runtime).In(passed) {
			b.lacks = s.runtimes.byNumber[left[0].Runtime]
		}
	}
}

// frameLists has, for each interpreter, the listed frames that have yet to be placed.
type frameLists [][]walker.Frame

func newFrameLists(a *arrival) (lists frameLists) {
	for rest := a.listed; len(rest) > 0; {
		end := 1
		for end < len(rest) && rest[end].Runtime == rest[0].Runtime {
			end++
		}
		list := rest[:end]
		// The kernel has placed those of the part that it walked.
		for a.start.Walked > 0 && len(list) > 0 && list[0].Address < a.start.Sp {
			list = list[1:]
		}
		lists, rest = append(lists, list), rest[end:]
	}
	return lists
}

// place adds the frames that the native frame between two stack pointers runs.
func (lists frameLists) place(b *builder, from, to uint64) {
	for i := range lists {
		for list := &lists[i]; len(*list) > 0 && from <= (*list)[0].Address && (*list)[0].Address < to; *list = (*list)[1:] {
			b.addRuntimeFrame((*list)[0])
		}
	}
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
