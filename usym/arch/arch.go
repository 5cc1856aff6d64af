// Package arch describes the processors whose programs sonde reads.
//
// Code that reads a file takes the description from the file's ELF header, so it runs and is
// tested on any host.
package arch

import (
	"debug/elf"
	"runtime"
)

// An Arch is what differs from one processor to the next.
type Arch struct {
	Name    string
	Machine elf.Machine
	// GOARCH is Go's name for it.
	GOARCH string
	Frames Frames
	Calls  Calls

	// LibraryFolders are where glibc's and musl's loaders look last.
	LibraryFolders []string
	// HwcapsFolders are those under glibc-hwcaps, which hold builds for newer processors, best first.
	HwcapsFolders []string
	Relocations   Relocations
	Syscalls      Syscalls
}

// Relocations are the types that fill the global offset table.
type Relocations struct{ JumpSlot, GlobalData, Relative, IndirectRelative uint32 }

// Syscalls has the numbers of the system calls that are looked for in code.
type Syscalls struct{ SignalMask, Futex, ExitGroup int64 }

var all = []*Arch{X86, ARM64}

// Host is the processor that sonde runs on, and so that of the processes that it traces.
// If sonde has no description of it, it is one that fits no file.
var Host = host()

func host() *Arch {
	for _, a := range all {
		if a.GOARCH == runtime.GOARCH {
			return a
		}
	}
	return &Arch{Name: runtime.GOARCH, GOARCH: runtime.GOARCH}
}

// Of returns the description for an ELF header, or nil if sonde has none.
func Of(machine elf.Machine, class elf.Class) *Arch {
	for _, a := range all {
		if a.Machine == machine && class == elf.ELFCLASS64 {
			return a
		}
	}
	return nil
}
