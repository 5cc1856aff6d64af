package stacks

import (
	"sonde/bpf/walker"
	"sonde/usym/space"
	"sonde/usym/store"
)

// The reasons for which the kernel ends a walk early.
var kernelReasons = [walker.NumCounters]string{
	walker.TooDeep:       reasonTooDeep,
	walker.KernelLimit:   "perf_event_max_stack reached",
	walker.Unreadable:    "stack not readable",
	walker.NoRules:       "no unwind rules",
	walker.InExecve:      reasonInExecve,
	walker.RegistersLost: "user registers not found",
	walker.Not64Bit:      "32-bit program",
	walker.NoScratch:     "out of scratch memory",
	walker.NoRoom:        "no room for a snapshot",
	walker.ThreadRunning: "thread is running",
	walker.PythonMissing: reasonNoPython,
}

const (
	reasonTooDeep     = "max_stack_depth reached"
	reasonInExecve    = "inside execve"
	reasonSnapshotCut = "max_snapshot_bytes reached"
	reasonNoPython    = "Python frames missing"
	reasonUnsent      = "no room to send the stack"
)

// settle ties an arrival's frames to their files, and stores the stack.
func (s *Service) settle(a *arrival) {
	if a.text != nil {
		s.pythons.takeText(a.text, s.known.round)
		return
	}
	header := &a.header
	if s.known.touch(header.Identity) || !s.known.admit(header.Identity) {
		return
	}
	b := s.known.begin(header)
	if s.options.Interactive && IsProvisional(header.Identity) {
		b.identified = header
	}
	switch {
	case header.Kind == walker.KindKernel:
		s.addKernelFrames(b, a.frames)
		b.truncated = kernelReasons[header.Outcome]
	case header.Outcome == walker.AskThread:
		b.truncated = s.finishVisited(a, b)
	case header.Outcome.HasSnapshot():
		b.truncated = s.finish(a, b)
	default:
		s.addFrames(b, s.viewOf(a), a.frames)
		if b.truncated = kernelReasons[header.Outcome]; header.Outcome == walker.Whole && header.Kind == walker.KindUser && b.lacksPython {
			b.truncated = reasonNoPython
		}
	}
	for _, p := range s.known.end(header.Identity, b) {
		s.hold(p)
	}
	if b.identified != nil {
		s.identify(b)
	}
}

func kindOf(exact bool) store.Kind {
	if exact {
		return store.Exact
	}
	return store.Return
}

// viewOf returns the address space of an arrival. Where the process left no record, the
// probe's file stands in.
func (s *Service) viewOf(a *arrival) space.View {
	view := s.history.At(int(a.header.Pid), a.header.Time)
	if _, recorded := view.Mapping(a.header.ProbeAddress); recorded {
		return view
	}
	if len(a.frames) > 0 && a.header.Kind == walker.KindUser {
		if first := a.frames[0]; s.code.byKey(first.File) != nil {
			return view.WithProbe(s.code.byKey(first.File), uint64(first.Offset), first.Address)
		}
	}
	return s.withProbe(view, a.header.Probe, a.header.ProbeAddress)
}

func (s *Service) addFrames(b *builder, view space.View, frames []walker.Frame) {
	for _, frame := range frames {
		if frame.IsPython() {
			s.addPython(b, frame)
			continue
		}
		found := s.locate(view, frame)
		if b.kind == walker.KindSymbol {
			// Only the history knows a variable's address within its file.
			data, ok := view.Symbol(frame.Address)
			if ok && data.Kind == store.Data && s.holdsVariables(view, frame, data.File) {
				found = data
			}
		}
		s.addNative(b, view, found, frame.Address)
	}
}

// holdsVariables reports whether the argument of usym can be among a file's variables. The history
// does not hear that a library has been unloaded, but the kernel has then found other memory there.
func (s *Service) holdsVariables(view space.View, frame walker.Frame, file *store.File) bool {
	if frame.File != walker.AnonymousDataKey {
		return !s.code.contradicts(frame.File, file)
	}
	return file == view.Program() || frame.FileBefore() != 0 && !s.code.contradicts(frame.FileBefore(), file)
}

// contradicted returns the files that the history has where the kernel found others.
func (s *Service) contradicted(view space.View, frames []walker.Frame) (files []*store.File) {
	for _, frame := range frames {
		mapping, _ := view.Mapping(within(frame.Address, kindOf(frame.Exact != 0)))
		// The history can tell when a program has moved its code to another offset of another file.
		moved := s.records != nil && uint32(mapping.Frame(frame.Address, store.Exact).Offset) != frame.Offset
		if mapping.File != nil && !moved && s.code.contradicts(frame.File, mapping.File) {
			files = append(files, mapping.File)
		}
	}
	return files
}

// locate finds a frame's file. The kernel's key is certain, and the history is asked
// for a file that has no key yet.
func (s *Service) locate(view space.View, frame walker.Frame) store.Frame {
	kind := kindOf(frame.Exact != 0)
	var recorded store.Frame
	if mapping, ok := view.Mapping(within(frame.Address, kind)); ok && mapping.File != nil {
		recorded = mapping.Frame(frame.Address, kind)
	}
	if file := s.code.byKey(frame.File); file != nil {
		s.tables.touch(frame.File)
		return store.Frame{File: file, Offset: uint64(frame.Offset), Kind: kind}
	}
	if recorded.File == nil || s.code.contradicts(frame.File, recorded.File) {
		return store.Frame{Kind: kind}
	}
	if frame.File != 0 {
		if uint32(recorded.Offset) != frame.Offset {
			return store.Frame{Kind: kind}
		}
		s.code.learn(frame.File, recorded.File)
	}
	return recorded
}
