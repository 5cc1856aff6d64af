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

// A finisher walks snapshots. It is the unwind.Process of the one in hand.
type finisher struct {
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

func (f *finisher) Word(address uint64) (uint64, bool) { return f.snapshot.word(address) }

func (f *finisher) Locate(address uint64) unwind.Code {
	if !f.enter(address) {
		return unwind.Code{}
	}
	code := f.lastCode
	code.Offset = address - f.last.Start + f.last.Offset
	return code
}

func (f *finisher) enter(address uint64) (mapped bool) {
	if f.last.Start <= address && address < f.last.End {
		return true
	}
	if f.last, mapped = f.view.Mapping(address); mapped {
		if slices.Contains(f.wrong, f.last.File) {
			f.last.File = nil
		}
		f.lastCode = unwind.Code{Mapped: true, Table: f.code.rules(f.last.File)}
	}
	return mapped
}

// finish walks a snapshot, asks for the rules that the kernel lacked, and returns why the
// stack is truncated, if it is.
func (s *Service) finish(a *arrival, b *builder) (reason string) {
	view := s.viewOf(a)
	pid := int(a.header.Pid)
	var chain []walker.Frame
	if n := len(a.frames) - int(a.start.PythonFrames); n >= 0 {
		a.frames, chain = a.frames[:n], a.frames[n:]
	}
	// The kernel's own frames teach us the keys that it uses. Its last file is the urgent one.
	if last := len(a.frames) - 1; last >= 0 && a.header.Outcome == walker.AskTable {
		s.request(s.locate(view, a.frames[last]).File, pid)
		s.disown(view, a.frames[last], pid)
	}

	f := &s.finisher
	f.snapshot, f.view, f.code, f.last = a, view, s.code, space.Mapping{}
	f.wrong = s.contradicted(view, a.frames)
	if f.walker.Learn = nil; s.tables != nil && a.live == nil {
		f.walker.Learn = s.teach
	}
	// The kernel has checked the frames that it has passed.
	for _, frame := range a.frames[:max(len(a.frames)-1, 0)] {
		a.framed = append(a.framed, frame.Address)
	}
	f.walker.Framed = a.framed
	f.walker.OwnStack.From, f.walker.OwnStack.To = a.start.OwnStackFrom, a.start.OwnStackTo
	walked := min(int(a.start.Walked), len(a.frames))
	limit := int(a.header.Limit)
	if limit == 0 {
		limit = s.options.Config.MaxStackDepth
	}
	var outcome unwind.Outcome
	f.frames, outcome = f.walker.Walk(f.frames[:0], startRegisters(&a.start), f, limit-walked)
	if a.live != nil {
		chain = s.visitedChain(a, b, limit)
	}

	if outcome != unwind.Whole && outcome != unwind.Limit && len(f.frames) <= nativeFrames(a.frames[walked:]) {
		// The kernel got as far, and needed no history to name its frames.
		s.addFrames(b, view, a.frames)
	} else {
		s.addFrames(b, view, a.frames[:walked])
		// The kernel has placed the Python frames of the part that it walked.
		for walked > 0 && len(chain) > 0 && chain[0].Address < a.start.Registers.Sp {
			chain = chain[1:]
		}
		s.addWalked(b, chain)
		if b.cut(limit) {
			outcome = unwind.Limit
		}
	}
	reason = truncation(a, b.depth(), outcome)
	if outcome == unwind.Whole && (b.lacksPython || a.start.PythonLost != 0) && b.depth() != int(a.header.Limit) {
		reason = reasonNoPython
	}
	s.counters.finished(reason)
	return reason
}

// freeIdleRules also empties the finisher, whose caches would keep the rules in memory.
func (s *Service) freeIdleRules() {
	if s.code.closeIdle() {
		s.finisher = finisher{}
	}
}

// teach spares later stacks a snapshot at an address in code without rules.
func (s *Service) teach(frame unwind.Frame, rule cfi.Compact) {
	f, address := &s.finisher, within(frame.Address, kindOf(frame.Exact))
	key, offset := walker.GeneratedKey(&f.snapshot.header), f.Locate(address).Offset
	if file := f.last.File; file != nil {
		// A walk by a learnt rule would pass an interpreter's frames by.
		if key = s.code.key(file); key == 0 || s.inspect(file).interpreter != nil {
			return
		}
	} else if offset = address; frame.Exact {
		code, _ := f.Word(address &^ uint64(arch.Host.Frames.WordSize-1))
		key += code
	}
	_ = s.walker.Learn(key, offset, uint32(rule)) // without it, they go on taking snapshots
}

func nativeFrames(frames []walker.Frame) (n int) {
	for _, frame := range frames {
		if !frame.IsPython() {
			n++
		}
	}
	return n
}

// addWalked adds the finisher's frames, and among them the chain of Python frames.
func (s *Service) addWalked(b *builder, chain []walker.Frame) {
	f, pid := &s.finisher, int(b.pid)
	pointers, pythonKnown := f.walker.StackPointers(), f.snapshot.start.InPython != 0 || f.snapshot.live != nil
	var requested *store.File
	interpreted := false
	for i, frame := range f.frames {
		found := store.Frame{Kind: kindOf(frame.Exact)}
		if f.enter(within(frame.Address, found.Kind)) && f.last.File != nil {
			found = f.last.Frame(frame.Address, found.Kind)
			if found.File != requested {
				requested = found.File
				s.request(requested, pid)
				interpreted = interpreted || s.inspect(requested).interpreter != nil
				if !pythonKnown && s.hintPython(pid, f.last) {
					pythonKnown, b.lacksPython = true, true
					s.pythons.missed++
				}
			}
		}
		s.addNative(b, f.view, found, frame.Address)
		if i+1 < len(pointers) {
			chain = s.addPythonGroup(b, chain, pointers[i], pointers[i+1])
		}
	}
	b.lacksPython = b.lacksPython || len(chain) > 0 && interpreted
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
