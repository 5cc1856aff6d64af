package usdt

// The kernel knows a semaphore by its offset in the file, and counts in the first writable mapping
// that has this offset. lld and mold let segments share a page of the file. So while a program is
// being loaded, the count may land in the segment that is about to become read-only. A site may
// also lie in two mappings: then the kernel raises the count once, and later lowers it twice.

import (
	"debug/elf"
	"os"
)

// A Miscount is a semaphore that the kernel gets wrong in a process which loads the file while it is probed.
type Miscount struct {
	Address, Offset uint64
	// Count is what the kernel will take off when the probe is removed.
	Count int
}

// Miscounted reports whether that holds for a site's semaphore. all has the sites of its file.
func (s Site) Miscounted(all []Site) (m Miscount, wrong bool) {
	if s.Semaphore == 0 {
		return m, false
	}
	m.Offset = s.Semaphore
	m.Address, _ = s.file.Address(s.Semaphore)
	wrong = s.mappings(s.Semaphore, elf.PF_W) > 1
	for _, other := range all {
		if offset, _ := s.file.Offset(other.Address); other.Semaphore == s.Semaphore && other.Name == s.Name && s.file.IsCode(other.Address) {
			breakpoints := s.mappings(offset, 0)
			m.Count, wrong = m.Count+breakpoints, wrong || breakpoints > 1
		}
	}
	return m, wrong
}

// mappings counts the segments, writable or not, whose pages have an offset.
func (s Site) mappings(offset uint64, writable elf.ProgFlag) (count int) {
	page := uint64(os.Getpagesize())
	for _, segment := range s.file.Segments {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == writable && segment.Filesz > 0 &&
			segment.Off/page <= offset/page && offset/page <= (segment.Off+segment.Filesz-1)/page {
			count++
		}
	}
	return count
}
