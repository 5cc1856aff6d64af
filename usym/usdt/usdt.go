// Package usdt reads the statically defined probes of an ELF file, which
// sys/sdt.h describes in notes.
package usdt

import (
	"strings"

	"sonde/usym/elffile"
)

const noteType = 3

// Site is one place where a probe fires. A probe can have several.
type Site struct {
	Provider, Name string
	// Address is the virtual address of the probe's instruction.
	Address uint64
	// Semaphore is the file offset of the counter that enables the probe, or zero.
	Semaphore uint64

	file      *elffile.File
	arguments string
}

// Sites lists a file's probe sites.
func Sites(f *elffile.File) ([]Site, error) {
	section := f.Section(".note.stapsdt")
	if section == nil {
		return nil, nil
	}
	data, err := section.Data()
	if err != nil {
		return nil, err
	}
	base, word := f.Section(".stapsdt.base"), f.WordSize()
	var sites []Site
	for note := range f.Notes(data, 4) {
		if note.Owner != "stapsdt" || note.Type != noteType || len(note.Data) < 3*word {
			continue
		}
		texts := strings.SplitN(string(note.Data[3*word:]), "\x00", 4)
		if len(texts) < 3 {
			continue
		}
		// Tools that move a linked file's sections leave its notes as they were.
		var moved uint64
		if recorded := f.Word(note.Data[word:]); base != nil && recorded != 0 {
			moved = base.Addr - recorded
		}
		site := Site{Provider: texts[0], Name: texts[1], Address: f.Word(note.Data) + moved, file: f, arguments: texts[2]}
		if semaphore := f.Word(note.Data[2*word:]); semaphore != 0 {
			site.Semaphore, _ = f.Offset(semaphore + moved)
		}
		// The linker leaves the note of a function that it discards.
		if _, ok := f.Offset(site.Address); ok && site.Address != moved {
			sites = append(sites, site)
		}
	}
	return sites, nil
}
