package usdt

import (
	"slices"
	"strings"
	"testing"

	"sonde/tests/fixture"
)

func TestARM64Operands(t *testing.T) {
	// sys/sdt.h serves every processor, but is installed among this one's headers.
	const build = `mkdir sys; cp /usr/include/*/sys/sdt*.h sys
		aarch64-linux-gnu-gcc -O2 -I. $SRC/probes.c -o prog`
	f := fixture.Open(t, fixture.Build(t, build, "aarch64-linux-gnu-gcc", "dtrace"), "prog")
	sites, err := Sites(f)
	if len(sites) != 1 {
		t.Fatalf("got %v, %v", sites, err)
	}
	site := sites[0]
	if got := site.Arguments(noDebugFile); len(got) != 3 || got[2].Err != nil || !slices.Equal(got[:2], []Argument{
		{Size: 2, Signed: true, Register: "r0"}, {Size: 4, Signed: true, Storage: Immediate, Offset: -7},
	}) {
		t.Errorf("%s: got %+v", site.arguments, got)
	}
	table := int64(fixture.Symbol(t, f, "table").Address)
	for text, want := range map[string][]Argument{
		"8@sp 4@w30 8@xzr 4@#5":    {{Size: 8, Register: "sp"}, {Size: 4, Register: "r30"}, {Size: 8, Storage: Immediate}, {Size: 4, Storage: Immediate, Offset: 5}},
		"4@[sp, 12] 8@[x29, #-8]":  {{Size: 4, Storage: InMemory, Register: "sp", Scale: 1, Offset: 12}, {Size: 8, Storage: InMemory, Register: "r29", Scale: 1, Offset: -8}},
		"8@[x0, x1, lsl 3] 1@[x2]": {{Size: 8, Storage: InMemory, Register: "r0", Index: "r1", Scale: 8}, {Size: 1, Storage: InMemory, Register: "r2", Scale: 1}},
		"8@[x3, #:lo12:table+8]":   {{Size: 8, Storage: InMemory, Register: "r3", Scale: 1, Offset: (table + 8) % 4096}},
	} {
		if site.arguments = text; !slices.Equal(site.Arguments(noDebugFile), want) {
			t.Errorf("%s: got %+v", text, site.Arguments(noDebugFile))
		}
	}
	for text, cause := range map[string]string{"8f@v0": "register v0", "8@x31": "register x31", "4@[x0, w1, sxtw 2]": "unknown", "8@": "empty"} {
		site.arguments = text + " 4@x0"
		if got := site.Arguments(noDebugFile); got[0].Err == nil || !strings.Contains(got[0].Err.Error(), cause) || got[1].Err != nil {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}
