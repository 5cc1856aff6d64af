package elffile

import "debug/elf"

// Machine is the architecture of the programs that sonde traces.
const Machine = elf.EM_X86_64

// libraryFolders are where glibc's and musl's loaders look last.
var libraryFolders = []string{
	"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib",
}

// processorLevels are the folders under glibc-hwcaps.
var processorLevels = []string{"x86-64-v4", "x86-64-v3", "x86-64-v2"}
