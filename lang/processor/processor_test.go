package processor

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"sonde/tests/need"
)

func TestSyscallsAreThoseOfTheHeaders(t *testing.T) {
	for _, p := range all {
		t.Run(p.GOARCH, func(t *testing.T) {
			var source strings.Builder
			for first, names := range p.Syscalls.Names {
				for i, name := range strings.Fields(names) {
					if first+i > 334 { // The headers may be older than these calls.
						source.WriteString("#ifndef __NR_" + name + "\n#define __NR_" + name + " " + strconv.Itoa(first+i) + "\n#endif\n")
					}
					source.WriteString("_Static_assert(__NR_" + name + " == " + strconv.Itoa(first+i) + ", \"" + name + "\");\n")
				}
			}
			gcc := exec.Command(need.Program(t, p.Compiler.Multiarch+"-gcc"), "-fsyntax-only", "-include", "asm/unistd.h", "-xc", "-")
			gcc.Stdin = strings.NewReader(source.String())
			if output, err := gcc.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
