package walker

import (
	"math/bits"

	"golang.org/x/sys/unix"
)

// CodeAddressMask has the bits of an address in a process. A processor may sign a return address with those above.
// They are the bits of the address of a process's first stack, which the kernel puts at the top.
func CodeAddressMask() uint64 {
	const randomBytes = 25   // AT_RANDOM, which points into that stack
	vector, _ := unix.Auxv() // Go's runtime has kept it.
	for _, entry := range vector {
		if entry[0] == randomBytes {
			return 1<<bits.Len64(uint64(entry[1])) - 1
		}
	}
	return ^uint64(0)
}
