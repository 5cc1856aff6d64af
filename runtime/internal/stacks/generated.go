package stacks

import (
	"time"

	"sonde/bpf/walker"
	"sonde/usym/perfmap"
	"sonde/usym/space"
	"sonde/usym/store"
)

// addNative adds a frame of machine code. Code with no file may have a name in its process's perf map.
func (s *Service) addNative(b *builder, view space.View, frame store.Frame, address uint64) {
	p := place{Frame: frame, space: view.ID()}
	if frame.File == nil && s.perfMaps != nil && b.pid != 0 {
		if b.perfMap == nil {
			b.perfMap = s.perfMaps.Of(int(b.pid), view.ID())
			b.moment = b.perfMap.At(b.time, perfmap.Stamp(b.stamp))
		}
		p.perfMap, p.use = b.perfMap, b.perfMap.UseAt(within(address, frame.Kind), b.moment)
	}
	b.add(p, address)
	s.nameNative(b, frame, address)
	b.lacksPython = b.lacksPython || s.inspect(frame.File).problem != nil
}

// disown tells the kernel that a frame for which it wants rules is in a file of generated code, if that is so.
func (s *Service) disown(view space.View, frame walker.Frame, pid int) {
	mapping, _ := view.Mapping(within(frame.Address, kindOf(frame.Exact != 0)))
	same := uint32(mapping.Frame(frame.Address, store.Exact).Offset) == frame.Offset && s.code.byKey(frame.File) == nil
	if t := s.tables; mapping.NotELF && same && frame.File != 0 && t != nil && t.admit(frame.File, pid, time.Now()) {
		go t.install(frame.File, walker.GeneratedTable(), "generated code")
	}
}

// within returns an address in a frame's own instruction.
func within(address uint64, kind store.Kind) uint64 {
	if kind == store.Return {
		return address - 1
	}
	return address
}

// nameGenerated names the frames of a stack that a JIT compiler made.
func (s *Service) nameGenerated(st *stack, frames []Frame) {
	var perfMap *perfmap.Map
	for i := range frames {
		at := &s.known.sites[st.siteAt(i)]
		if at.perfMap == nil {
			continue
		}
		if perfMap != at.perfMap {
			perfMap = at.perfMap
			perfMap.Refresh()
		}
		if name, start := perfMap.Find(within(at.address, at.Kind), at.use); name != "" {
			frames[i].Symbol, frames[i].Offset, frames[i].Generated = name, at.address-start, true
		}
	}
	if perfMap != nil && !perfMap.Found() {
		// Without frame pointers, a stack may end before it reaches the runtime's files.
		s.perfMaps.Advise(perfMap.Program())
		for i := range frames {
			s.perfMaps.Advise(frames[i].File)
		}
	}
}
