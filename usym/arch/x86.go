package arch

import "debug/elf"

// X86 is x86-64.
var X86 = &Arch{
	Name: "x86-64", Machine: elf.EM_X86_64, GOARCH: "amd64",
	Frames: x86Frames,

	LibraryFolders: []string{
		"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib",
	},
	HwcapsFolders: []string{"x86-64-v4", "x86-64-v3", "x86-64-v2"},
}
