package stacks

// This file has the part of a snapshot's walk that deals with runtimes. placing.go has their lists.

import (
	"slices"

	"sonde/bpf/walker"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/store"
	"sonde/usym/unwind"
)

// inspectAt returns what the file of a frame is, and the frame's offset in that.
func (s *snapshotWalker) inspectAt(frame unwind.Frame) (file inspection, offset uint64) {
	if w := &s.walk; w.enterFile(frame) {
		return s.runtimes.inspect(w.last.File), frame.Place() - w.last.Start + w.last.Offset
	}
	return file, 0
}

// intercept leaves a frame of a runtime's own code as its list says.
func (s *snapshotWalker) intercept(frame unwind.Frame, registers *unwind.Registers) (caller unwind.Registers, outcome unwind.Outcome, found bool) {
	w := &s.walk
	if w.list != nil {
		w.list(w, frame, registers)
	}
	if file, offset := s.inspectAt(frame); w.last.File != nil && !file.owns(offset) {
		return caller, outcome, false
	}
	for i := range w.lists {
		if caller, outcome, found = w.lists[i].leaveSegment(registers.Values[arch.Host.Frames.SP]); found {
			w.noteSegment(i)
			break
		}
		if rule, ok := w.lists[i].takePossible(frame.Address); ok {
			w.noteSegment(i)
			caller, outcome = w.leaveBy(rule, registers)
			return caller, outcome, true
		}
		if rule, ok := w.lists[i].ruleAt(frame.Place()); ok {
			caller, outcome = w.leaveBy(rule, registers)
			return caller, outcome, true
		}
		if cfa, ok := s.endOfCalled(&w.lists[i], frame, registers.Values[arch.Host.Frames.SP]); ok {
			if w.called == nil {
				w.called = map[int]walker.Runtime{}
			}
			w.called[len(w.walker.StackPointers())-1] = w.lists[i].runtime
			caller, outcome = w.leaveAt(cfa, cfi.Compact(w.lists[i].called.Offset), registers)
			return caller, outcome, true
		}
	}
	return caller, outcome, found
}

// noteSegment says that the frame in hand is the place of one of a list's.
func (w *walk) noteSegment(list int) {
	if w.segments == nil {
		w.segments = map[int]int{}
	}
	w.segments[len(w.walker.StackPointers())-1] = list
}

// leaveBy follows a rule whose CFA is above the stack pointer or the frame pointer.
func (w *walk) leaveBy(rule cfi.Compact, registers *unwind.Registers) (caller unwind.Registers, outcome unwind.Outcome) {
	host := &arch.Host.Frames
	base, known := registers.Get(host.SP)
	if rule.Kind() == cfi.BP || rule.Kind() == cfi.InterpreterBP {
		base, known = registers.Get(host.FP)
	}
	words, _ := rule.Operands()
	cfa, sp := base+uint64(words)*wordSize, registers.Values[host.SP]
	if known && (cfa > sp || cfa == sp && host.Link != arch.NoRegister) {
		return w.leaveAt(cfa, rule, registers)
	}
	return caller, unwind.NoProgress
}

// endOfCalled returns the CFA of a frame of a list's called code, as leave_called_code finds it in the kernel.
func (s *snapshotWalker) endOfCalled(list *frameList, frame unwind.Frame, sp uint64) (cfa uint64, found bool) {
	const alignment, reach = 16, 256
	w, record := &s.walk, arch.Host.Frames.Record
	if frame.Place() < list.called.Address || frame.Place() >= list.called.File {
		return 0, false
	}
	least, _ := cfi.Compact(list.called.Offset).Operands()
	if frame.Exact {
		least = 1
	}
	first := (sp + uint64(least)*wordSize + alignment - 1) &^ (alignment - 1)
	for offset := uint64(0); offset < reach; offset += alignment {
		caller, _ := w.Word(first + offset - (record.Size - record.PC))
		if file, _ := s.inspectAt(unwind.Frame{Address: caller}); file.build != nil && file.runtime.number == list.runtime && w.walker.FollowsCall(caller) {
			return first + offset, true
		}
	}
	return 0, false
}

// leaveAt leaves a frame that ends at cfa. Of the caller's registers, only pc, sp and fp are known.
func (w *walk) leaveAt(cfa uint64, rule cfi.Compact, registers *unwind.Registers) (caller unwind.Registers, outcome unwind.Outcome) {
	host := &arch.Host.Frames
	read := func(place uint64, otherwise arch.Register) (uint64, bool) {
		if place == 0 {
			return registers.Get(otherwise)
		}
		return w.Word(place)
	}
	pcAt, fpAt := rule.SavedAt(arch.Host, cfa, registers.Values[host.SP], registers.Values[host.FP])
	pc, readable := read(pcAt, host.Link)
	if !readable {
		return caller, unwind.Unreadable
	}
	if host.Link != arch.NoRegister {
		pc = w.restore(pc, cfa)
	}
	caller.Set(host.PC, pc)
	caller.Set(host.SP, cfa)
	if fp, known := read(fpAt, host.FP); known {
		caller.Set(host.FP, fp)
	}
	return caller, unwind.Stepped
}

// runsFramesOf reports whether the native frame with an index may run some of a list's.
func (s *snapshotWalker) runsFramesOf(list *frameList, index int) bool {
	frame := s.walk.frames[index]
	file, offset := s.inspectAt(frame)
	if rule, ok := list.ruleAt(frame.Place()); ok && (s.walk.last.File == nil || file.owns(offset)) {
		return rule.Kind() == cfi.InterpreterSP || rule.Kind() == cfi.InterpreterBP
	}
	return file.interprets(offset) && file.runtime.number == list.runtime && !s.isReentered(index)
}

// isReentered reports whether a call of an interpreter's loop has handed its group on to the next one within.
func (s *snapshotWalker) isReentered(index int) bool {
	reentry := -1
	for index--; index >= 0; index-- {
		switch file, offset := s.inspectAt(s.walk.frames[index]); {
		case file.interprets(offset):
			return reentry == index+1
		case file.reenters(offset):
			reentry = index
		}
	}
	return false
}

// addWalked adds the native frames that have been found, and among them those that runtimes have listed.
func (s *snapshotWalker) addWalked(b *builder, whole bool) {
	w := &s.walk
	if whole {
		s.alignGroups(b)
	}
	pointers := w.walker.StackPointers()
	var requested *store.File
	var passed walker.RuntimeSet
	for i, frame := range w.frames {
		found := store.Frame{Kind: kindOf(frame.Exact)}
		if w.enterFile(frame) {
			if found = w.last.Frame(frame.Address, found.Kind); found.File != requested {
				requested = found.File
				s.rules.request(requested, int(b.pid))
			}
		}
		passed = s.notePassed(b, frame, passed)
		if index, isSegment := w.segments[i]; isSegment {
			list := &w.lists[index]
			if passed |= 1 << list.runtime; !list.placeSegment(b) {
				b.lacks = s.runtimes.byNumber[list.runtime]
			}
			continue
		}
		if runtime, isCalled := w.called[i]; isCalled {
			b.addRuntimeFrame(walker.Frame{Exact: uint16(walker.CalledCode), Runtime: uint16(runtime)})
			continue
		}
		b.addNative(w.view, found, frame.Address)
		for l := range w.lists {
			if found.File == nil && len(w.lists[l].possible) > 0 {
				b.lacks = s.runtimes.byNumber[w.lists[l].runtime]
			}
			if i+1 < len(pointers) && s.runsFramesOf(&w.lists[l], i) {
				w.lists[l].placeAfter(b, pointers[i], pointers[i+1])
			}
		}
	}
	for _, list := range w.lists {
		if list.misfits || whole && len(list.entries) > 0 && (list.runtime.In(passed) || list.entries[0].Entry() == walker.Segment) {
			b.lacks = s.runtimes.byNumber[list.runtime]
		}
	}
}

func (s *snapshotWalker) alignGroups(b *builder) {
	w := &s.walk
	for l := range w.lists {
		loops := 0
		for i := range w.frames {
			if s.runsFramesOf(&w.lists[l], i) {
				loops++
			}
		}
		// What the kernel has placed before a snapshot cannot be moved.
		fixed := w.snapshot.start.Walked > 0 && slices.ContainsFunc(w.lists[l].entries, isEntry(walker.GroupEnd))
		if !w.lists[l].alignGroups(loops) || fixed && w.lists[l].due != 0 {
			b.lacks = s.runtimes.byNumber[w.lists[l].runtime]
		}
	}
}

// notePassed adds to a set the runtime that has frames at a native one. If the kernel did not ask that for them, it will next time.
func (s *snapshotWalker) notePassed(b *builder, frame unwind.Frame, passed walker.RuntimeSet) walker.RuntimeSet {
	w := &s.walk
	file, offset := s.inspectAt(frame)
	if !file.interprets(offset) && !file.owns(offset) && (file.build == nil || !file.build.Compiles || !b.hasGenerated) {
		return passed
	}
	if runtime := file.runtime; !runtime.number.In(w.snapshot.start.Asked | passed) {
		s.runtimes.hint(int(b.pid), w.last)
		b.lacks = runtime
		runtime.tooEarly++
	}
	return passed | 1<<file.runtime.number
}
