package stacks

import (
	"sonde/usym/perfmap"
	"sonde/usym/space"
	"sonde/usym/store"
)

// addNative adds a frame of machine code. Code with no file may have a name in its process's perf map.
func (s *Service) addNative(b *builder, view space.View, frame store.Frame, address uint64) {
	p := place{Frame: frame, space: view.ID()}
	if frame.File == nil && s.perfMaps != nil && b.pid != 0 {
		p.perfMap = s.perfMaps.Of(int(b.pid), view.ID())
	}
	b.add(p, address)
	s.nameNative(b, frame, address)
	b.lacksPython = b.lacksPython || s.inspect(frame.File).problem != nil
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
		if name, start := perfMap.Find(within(at.address, at.Kind)); name != "" {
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
