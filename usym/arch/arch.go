// Package arch describes the processors whose programs sonde reads.
//
// Code that reads a file takes the description from the file's ELF header, so it runs and is
// tested on any host. Only host_*.go is built for one processor.
package arch

import "debug/elf"

// An Arch is what differs from one processor to the next.
type Arch struct {
	Name    string
	Machine elf.Machine
}

var all = []*Arch{X86}

// Of returns the description for an ELF header, or nil if sonde has none.
func Of(machine elf.Machine, class elf.Class) *Arch {
	for _, a := range all {
		if a.Machine == machine && class == elf.ELFCLASS64 {
			return a
		}
	}
	return nil
}
