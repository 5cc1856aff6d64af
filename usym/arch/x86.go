package arch

import "debug/elf"

// X86 is x86-64.
var X86 = &Arch{
	Name: "x86-64", Machine: elf.EM_X86_64,
}
