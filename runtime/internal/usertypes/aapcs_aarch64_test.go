package usertypes

import (
	"strings"
	"testing"

	"sonde/tests/fixture"
)

func TestAAPCS(t *testing.T) {
	for _, compiler := range []string{"aarch64-linux-gnu-gcc -O0", "aarch64-linux-gnu-gcc -O2", "clang-14 --target=aarch64-linux-gnu -O0"} {
		f := fixture.Open(t, fixture.Build(t, compiler+" -g $SRC/aapcs.c -o prog", "aarch64-linux-gnu-gcc", strings.Fields(compiler)[0]), "prog")
		b := Open(f, nil)
		defer b.Close()
		for function, want := range map[string]string{
			"returns": "first=r0",
			"floats":  "m=r0:r1 r=sp+0 d=sp+24 n=r2",
			"even":    "a=r0 r=r1:r2 w=r4:r5 b=r6 late=sp+0 after=sp+16",
			"spills":  "p=r0:r1 q=r2:r3 r=r4:r5 a=r6 s=sp+0 c=sp+16",
		} {
			if got := places(t, b, f, function); got != want {
				t.Errorf("%s, %s: got %s, want %s", compiler, function, got, want)
			}
		}
	}
}
