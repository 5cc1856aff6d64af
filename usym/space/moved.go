package space

import (
	"debug/elf"

	"sonde/usym/procfs"
	"sonde/usym/store"
)

// Some programs copy their code to huge pages, and put the copy where the code
// was. The mapping is then anonymous, or of a scratch file, but its addresses
// still mean what they mean in the ELF file.

// staysCode reports whether a new mapping only replaces a file's code by a copy.
func (h *History) staysCode(s *space, r *Record, fresh span) bool {
	i := s.firstEndingAfter(fresh.Start)
	if i == len(s.current) {
		return false
	}
	old := s.current[i]
	if old.File == nil || old.Start > fresh.Start || old.End < fresh.End || fresh.File != nil {
		return false
	}
	if old.File == s.program {
		return true
	}
	// A library may have been unloaded instead, and its addresses used again.
	now := readProcess(r.Thread)
	for i, region := range now.regions {
		if region.Start <= fresh.Start && fresh.Start < region.End {
			moved, ok := h.movedCode(now, i, fresh)
			return ok && moved.File == old.File
		}
	}
	return false
}

// movedCode returns what the mapping at index i of a reading is a copy of: the
// file that is mapped right up to it or right after it, if that has code there.
func (h *History) movedCode(r reading, i int, m span) (span, bool) {
	for _, at := range []int{i - 1, i + 1} {
		if m.File != nil || at < 0 || at == len(r.regions) {
			continue
		}
		beside := r.regions[at]
		touches := beside.End == r.regions[i].Start || beside.Start == r.regions[i].End
		if !touches || beside.Inode == 0 || beside.Inode == r.regions[i].Inode || isAnonymous(beside.Path) {
			continue
		}
		whole := h.spanOf(r.thread, nil, regionRecord(r.pid, beside))
		if whole.File == nil {
			continue
		}
		if offset, ok := codeOffset(whole.File, beside, m.Mapping); ok {
			m.File, m.Offset, m.seen, m.NotELF = whole.File, offset, whole.seen, false
			return m, true
		}
	}
	return m, false
}

// codeOffset returns the file offset of a range, if one mapped region of the
// file places the file's code there.
func codeOffset(file *store.File, region procfs.Region, m Mapping) (uint64, bool) {
	image, err := file.Open()
	if err != nil {
		return 0, false
	}
	defer image.Close()
	for bias := range biases(image, region.Start, region.Offset) {
		for _, s := range image.Segments {
			start, end := pageStart(s.Vaddr)+bias, pageStart(s.Vaddr+s.Memsz+pageSize-1)+bias
			if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && start <= m.Start && m.End <= end {
				return pageStart(s.Off) + m.Start - start, true
			}
		}
	}
	return 0, false
}
