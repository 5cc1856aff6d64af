package stacks

// This file puts the frames that runtimes have listed among the native frames of a snapshot.
// bpf/walker/c/runtime.h describes anchors, groups and segments, and placing.h does this in the kernel.

import (
	"slices"

	"sonde/bpf/walker"
	"sonde/usym/arch"
	"sonde/usym/cfi"
	"sonde/usym/unwind"
)

// A frameList is one runtime's entries.
type frameList struct {
	runtime walker.Runtime
	// entries have yet to be placed, and segments starts at the first one that the native walk has not come to.
	entries, segments []walker.Frame
	// codeRules are for the runtime's generated code.
	codeRules []walker.Frame
	// called is the entry for code whose frames differ in size, if there is one.
	called walker.Frame
	// possible has pairs of a frame and its rule, for the places that the walk may come to.
	possible []walker.Frame
	// due is how many groups may be placed now.
	due int
	// misfits says that a group has been placed below its floor.
	misfits bool
}

func newFrameList(entries []walker.Frame) frameList {
	list := frameList{runtime: walker.Runtime(entries[0].Runtime)}
	if last := len(entries) - 1; entries[last].Entry() == walker.CalledCode {
		list.called, entries = entries[last], entries[:last]
	}
	if first := slices.IndexFunc(entries, isEntry(walker.Possible)); first >= 0 {
		entries, list.possible = entries[:first:first], entries[first:]
	}
	rules := 0
	for rules < len(entries) && entries[rules].Entry() == walker.CodeRule {
		rules++
	}
	list.codeRules, list.entries, list.segments = entries[:rules], entries[rules:], entries[rules:]
	return list
}

// appendLists splits a snapshot's entries, and leaves out those that the kernel has placed among some frames.
func appendLists(lists []frameList, entries, placed []walker.Frame) []frameList {
	for len(entries) > 0 {
		end := 1
		for end < len(entries) && entries[end].Runtime == entries[0].Runtime {
			end++
		}
		list := newFrameList(entries[:end])
		for _, frame := range placed {
			if frame.Runtime == entries[0].Runtime && frame.IsListedFrame() {
				list.skipFrame()
			}
		}
		lists, entries = append(lists, list), entries[end:]
	}
	return lists
}

// skipFrame drops the next frame, and the end of its group or segment if that follows.
func (l *frameList) skipFrame() {
	rest := l.entries[slices.IndexFunc(l.entries, walker.Frame.IsListedFrame)+1:]
	if len(rest) > 0 && (rest[0].Entry() == walker.GroupEnd || rest[0].Entry() == walker.SegmentEnd) {
		rest = rest[1:]
	}
	l.entries, l.segments = rest, rest
}

func isEntry(kind walker.EntryKind) func(walker.Frame) bool {
	return func(entry walker.Frame) bool { return entry.Entry() == kind }
}

// leaveSegment returns where the native walk goes on, if the next segment starts at a stack pointer.
// The outcome is Whole if the segment has no end, which says that the list is broken or too long.
func (l *frameList) leaveSegment(sp uint64) (caller unwind.Registers, outcome unwind.Outcome, starts bool) {
	start := slices.IndexFunc(l.segments, isEntry(walker.Segment))
	if start < 0 || sp-l.segments[start].Address >= uint64(l.segments[start].Offset) {
		return caller, outcome, false
	}
	segment := l.segments[start:]
	end := slices.IndexFunc(segment, isEntry(walker.SegmentEnd))
	if l.segments = segment[end+1:]; end < 0 {
		return caller, unwind.Whole, true
	}
	host := &arch.Host.Frames
	caller.Set(host.PC, segment[end].File)
	caller.Set(host.SP, segment[end].Address)
	caller.Set(host.FP, segment[0].File)
	return caller, unwind.Stepped, true
}

// ruleAt returns the one that the runtime has given for some generated code.
func (l *frameList) ruleAt(address uint64) (rule cfi.Compact, ok bool) {
	for _, entry := range l.codeRules {
		if entry.Address <= address && address < entry.File {
			return cfi.Compact(entry.Offset), true
		}
	}
	return 0, false
}

// takePossible makes a segment of the possible frame at a pc, and returns its rule.
func (l *frameList) takePossible(pc uint64) (rule cfi.Compact, ok bool) {
	for pair := l.possible; len(pair) >= 2; pair = pair[2:] {
		if pair[0].Address == pc {
			l.entries = append(l.entries, walker.Frame{Exact: uint16(walker.Segment)}, pair[0], walker.Frame{Exact: uint16(walker.SegmentEnd)})
			return cfi.Compact(pair[1].Offset), true
		}
	}
	return 0, false
}

// alignGroups makes the outermost group that of the outermost among so many native frames.
// A list that was cut short within a group lacks that one, so it stays matched from the innermost.
// It returns false if the frames' places are in doubt.
func (l *frameList) alignGroups(loops int) (sure bool) {
	if len(l.entries) > 0 && l.entries[len(l.entries)-1].Entry() == walker.Grouped {
		return true
	}
	var doubts uint32
	idle := 0 // how many entries the first group has, if it may be idle
	for i, entry := range l.entries {
		if entry.Entry() != walker.GroupEnd {
			continue
		}
		if l.due++; l.due == 1 && entry.Offset&walker.GroupMayBeIdle != 0 {
			idle, entry.Offset = i+1, entry.Offset&^walker.GroupMayBeIdle
		}
		doubts |= entry.Offset
	}
	switch l.due -= loops; {
	case l.due < 0 && doubts&walker.GroupDoubtful != 0, l.due > 0 && doubts&walker.GroupMayBeIdle != 0:
		return false
	case l.due > 0 && idle > 0:
		l.entries, l.due = l.entries[idle:], l.due-1
	}
	return true
}

// placeAfter adds the frames that an interpreter's native frame runs, which lies between two stack pointers.
func (l *frameList) placeAfter(b *builder, from, to uint64) {
	for l.due++; len(l.entries) > 0; l.entries = l.entries[1:] {
		switch entry := l.entries[0]; {
		case entry.Entry() == walker.Anchored && from <= entry.Address && entry.Address < to, entry.Entry() == walker.Grouped && l.due > 0:
			b.addRuntimeFrame(entry)
		case entry.Entry() == walker.GroupEnd && l.due > 0:
			l.due--
			l.misfits = l.misfits || l.due == 0 && to <= entry.Address
		default:
			return
		}
	}
}

// placeSegment reports whether a whole one was next.
func (l *frameList) placeSegment(b *builder) (whole bool) {
	if len(l.entries) == 0 || l.entries[0].Entry() != walker.Segment {
		return false
	}
	for l.entries = l.entries[1:]; len(l.entries) > 0 && !whole; l.entries = l.entries[1:] {
		if whole = l.entries[0].Entry() == walker.SegmentEnd; !whole {
			b.addRuntimeFrame(l.entries[0])
		}
	}
	return whole
}
