package code_test

import (
	"slices"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/code"
)

func TestCode(t *testing.T) {
	for _, flags := range []string{"-pie", "-fno-pie -no-pie", "-fPIC -shared", "-fcf-protection -Wl,-z,ibtplt", "-Wl,-z,now"} {
		f := fixture.Open(t, fixture.Build(t, "gcc -O2 "+flags+" $SRC/ifunc.c -o prog", "gcc"), "prog")
		address := func(name string) uint64 { return fixture.Symbol(t, f, name).Address }

		var boundaries []uint64
		for offset := range uint64(16) {
			if code.CheckBoundary(f, address("steps"), offset) == nil {
				boundaries = append(boundaries, offset)
			}
		}
		if !slices.Equal(boundaries, []uint64{0, 4, 5, 15}) {
			t.Errorf("%s: instructions start at %d", flags, boundaries)
		}

		got := code.Implementations(f, fixture.Symbol(t, f, "sum"))
		if len(got) != 2 || !slices.Contains(got, address("by_table")) || !slices.Contains(got, address("by_loop")) {
			t.Errorf("%s: the implementations are %#x", flags, got)
		}

		stubs, getppid := code.NewStubs(f), 0
		for at := f.Section(".plt").Addr; at < f.Section(".text").Addr; at++ {
			if stub, _ := stubs.Find(at); stub.Target.Name == "getppid" {
				getppid++
			}
		}
		if getppid != 16 {
			t.Errorf("%s: the stub of getppid has %d bytes", flags, getppid)
		}
	}
}
