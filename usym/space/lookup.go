package space

import (
	"debug/elf"
	"iter"
	"os"

	"sonde/usym/elffile"
	"sonde/usym/store"
)

// View is one process's address space at one time. It is valid until the next Forget.
type View struct {
	history *History
	time    uint64
	space   *space
	// next is the reading that ended the space's time in doubt, if there is one.
	next  *space
	probe Mapping
}

// At returns a process's address space as it was at an event's time. If the
// history cannot vouch for it, the process is read from /proc.
func (h *History) At(pid int, time uint64) View {
	v := View{history: h, time: time}
	if pid <= 0 {
		return v // outside sonde's pid namespace
	}
	p := h.processes[pid]
	if p == nil || p.at(time) == len(p.spaces)-1 && (p.latest().partial || p.latest().doubt <= time) && p.goneAt < time {
		h.Follow(pid)
		if p = h.processes[pid]; p == nil {
			return v
		}
	}
	if i := p.at(time); i >= 0 {
		v.space = p.spaces[i]
		h.catchUp(p, v.space)
		if i+1 < len(p.spaces) && p.spaces[i+1].readAt != 0 {
			v.next = p.spaces[i+1]
			h.catchUp(p, v.next)
		}
	}
	return v
}

// ID tells address spaces apart, also those of one pid. It is zero for an unknown one.
func (v View) ID() uint64 {
	if v.space == nil {
		return 0
	}
	return v.space.id
}

// Time returns when the address space was so.
func (v View) Time() uint64 { return v.time }

// Program returns the file that the process has executed, or nil if that is not known.
func (v View) Program() *store.File {
	if v.space == nil {
		return nil
	}
	return v.space.program
}

// WithProbe adds the ELF fallback for an event of a uprobe: what the history
// lacks is looked up in the probe's file. offset is the probe's place in the
// file, and address is where it fired. A file with fixed addresses needs neither,
// so address may be zero if it is unknown, as in a uretprobe.
func (v View) WithProbe(file *store.File, offset, address uint64) View {
	image, err := file.Open()
	if err != nil {
		return v
	}
	defer image.Close()
	for _, s := range image.Segments {
		if s.Type != elf.PT_LOAD || offset < s.Off || offset-s.Off >= s.Filesz {
			continue
		}
		start := address - (offset - s.Off)
		if image.Type == elf.ET_EXEC {
			start = s.Vaddr
		} else if address == 0 || (start-s.Vaddr)%pageSize != 0 {
			break
		}
		v.probe = Mapping{Start: start, End: start + s.Filesz, File: file, Offset: s.Off}
	}
	return v
}

// Mapping returns the executable mapping that holds an address.
func (v View) Mapping(address uint64) (Mapping, bool) {
	// The probe's own mapping is certain, whatever the history says.
	if v.probe.holds(address) {
		return v.probe, true
	}
	m := v.find(address)
	if m == nil {
		if h := v.history; h != nil && h.OnGap != nil && address != 0 && v.inGap() {
			h.OnGap()
			h.OnGap = nil
		}
		return Mapping{}, false
	}
	if m.seen != nil {
		m.File.Seen(*m.seen)
	}
	return m.Mapping, true
}

func (v View) inGap() bool {
	h := v.history
	return h.gaps > 0 && v.time < h.completeFrom && (v.time >= h.lostFrom || v.space != nil && v.time >= v.space.doubt)
}

func (v View) find(address uint64) *span {
	if v.space == nil {
		return nil
	}
	m := v.space.find(address, v.time)
	if v.time < v.space.doubt || m == nil {
		return m
	}
	if v.next == nil {
		if v.history.records == nil {
			return m // the last that was seen of a process that has gone
		}
		return nil
	}
	later := v.next.find(address, never)
	if later == nil || later.Frame(address, store.Exact) != m.Frame(address, store.Exact) && m.File != nil || later.File != m.File {
		return nil
	}
	return m
}

// Symbol returns the frame for the argument of usym, which may be code or a
// variable. It reports false for an address in no file.
func (v View) Symbol(address uint64) (store.Frame, bool) {
	if m, ok := v.Mapping(address); ok {
		// Where a library starts with its code, the loader maps all of it as code, and then its data over that.
		if frame, isData := m.data(address); isData {
			return frame, true
		}
		return m.Frame(address, store.Exact), m.File != nil
	}
	// Data is not recorded, but lies at a known distance from its file's code.
	nearby := []Mapping{v.probe}
	if v.space != nil {
		i := v.space.firstEndingAfter(address)
		for _, m := range v.space.current[max(i-1, 0):min(i+1, len(v.space.current))] {
			if then, ok := v.Mapping(m.Start); ok {
				nearby = append(nearby, then)
			}
		}
	}
	for _, m := range nearby {
		if frame, ok := m.data(address); ok {
			return frame, true
		}
	}
	return store.Frame{}, false
}

func (m Mapping) data(address uint64) (store.Frame, bool) {
	if m.File == nil {
		return store.Frame{}, false
	}
	image, err := m.File.Open()
	if err != nil {
		return store.Frame{}, false
	}
	defer image.Close()
	for _, code := range image.Segments {
		if code.Type != elf.PT_LOAD || code.Flags&elf.PF_X == 0 || !coversOffset(code, m.Offset) {
			continue
		}
		virtual := address - (m.Start - m.Offset + code.Off - code.Vaddr)
		for _, s := range image.Segments {
			if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X == 0 && virtual >= s.Vaddr && virtual-s.Vaddr < s.Memsz {
				return store.Frame{File: m.File, Offset: virtual, Kind: store.Data}, true
			}
		}
	}
	return store.Frame{}, false
}

var pageSize = uint64(os.Getpagesize())

func pageStart(address uint64) uint64 { return address &^ (pageSize - 1) }

func coversOffset(s elf.ProgHeader, offset uint64) bool {
	return pageStart(s.Off) <= offset && offset < s.Off+s.Filesz
}

// biases lists how far a file may have been moved from its own addresses, given
// one mapping of it. There can be two answers, since segments may share a page.
func biases(image *elffile.File, start, offset uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, s := range image.Segments {
			if s.Type == elf.PT_LOAD && coversOffset(s, offset) && !yield(start-offset+s.Off-s.Vaddr) {
				return
			}
		}
	}
}
