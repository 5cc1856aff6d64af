package usdt

import (
	"slices"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/elffile"
)

const build = "gcc -O2 -Wl,-z,noseparate-code $SRC/probes.c -o prog"

func noDebugFile() *elffile.File { return nil }

func TestSites(t *testing.T) {
	// The script dtrace comes with sys/sdt.h.
	f := fixture.Open(t, fixture.Build(t, build, "gcc", "dtrace"), "prog")
	sites, err := Sites(f)
	if len(sites) != 1 {
		t.Fatalf("got %v, %v", sites, err)
	}
	site, tick := sites[0], fixture.Symbol(t, f, "tick")
	semaphore, _ := f.Offset(fixture.Symbol(t, f, "app_tick_semaphore").Address)
	if site.Provider != "app" || site.Name != "tick" || site.Address-tick.Address >= tick.Size || site.Semaphore != semaphore {
		t.Errorf("got %+v", site)
	}
	table := int64(fixture.Symbol(t, f, "table").Address)
	fromSite := table - int64(site.Address)
	compiled := site.arguments
	for text, want := range map[string][]Argument{
		"": nil,
		compiled: {
			{Size: 2, Signed: true, Register: "di"},
			{Size: 4, Signed: true, Storage: Immediate, Offset: -7},
			{Size: 8, Signed: true, Storage: InMemory, Register: "ip", Scale: 1, Offset: fromSite + 16},
		},
		"1@%ah 1@%sil %r10d":       {{Size: 1, Register: "ax", Offset: 8}, {Size: 1, Register: "si"}, {Size: 8, Register: "r10"}},
		"8f@-0x10(%rbp)":           {{Size: 8, Storage: InMemory, Register: "bp", Scale: 1, Offset: -16}},
		"4@8(%rax, %r8, 4)":        {{Size: 4, Storage: InMemory, Register: "ax", Index: "r8", Scale: 4, Offset: 8}},
		"8@table-8(,%rdx,8)":       {{Size: 8, Storage: InMemory, Index: "dx", Scale: 8, Offset: table - 8}},
		"8@table+8(%rip) 8@$table": {{Size: 8, Storage: InMemory, Register: "ip", Scale: 1, Offset: fromSite + 8}, {Size: 8, Storage: Immediate, Offset: table}},
	} {
		if site.arguments = text; !slices.Equal(site.Arguments(noDebugFile), want) {
			t.Errorf("%s: got %+v", text, site.Arguments(noDebugFile))
		}
	}
	for text, cause := range map[string]string{"8f@%xmm0": "register xmm0", "8@absent(%rip)": "0 symbols called absent", "8@%gs:8": "unknown", "8@": "empty"} {
		site.arguments = text + " 4@%eax"
		if got := site.Arguments(noDebugFile); got[0].Err == nil || !strings.Contains(got[0].Err.Error(), cause) || got[1].Err != nil {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func FuzzSites(f *testing.F) {
	f.Add(fixture.Bytes(f, fixture.Build(f, build, "gcc", "dtrace"), "prog"))
	f.Fuzz(func(t *testing.T, image []byte) {
		file, err := elffile.FromBytes("fuzz", image)
		if err != nil {
			return
		}
		sites, _ := Sites(file)
		for _, site := range sites {
			for _, a := range site.Arguments(noDebugFile) {
				if !slices.Contains([]int{1, 2, 4, 8}, a.Size) {
					t.Errorf("got %+v", a)
				}
			}
		}
	})
}
