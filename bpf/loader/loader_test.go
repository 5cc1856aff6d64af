package loader

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"sonde/tests/need"
)

func function(name string, body ...asm.Instruction) asm.Instructions {
	body[0] = btf.WithFuncMetadata(body[0].WithSymbol(name), &btf.Func{Name: name, Type: staticPrototype})
	return append(body, asm.Return())
}

// withLibrary returns a loader where "next" adds one to a map's value, by way of "address".
func withLibrary(t *testing.T) *Loader {
	l := New()
	t.Cleanup(func() { l.Close() })
	l.AddLibrary(&ebpf.CollectionSpec{
		Maps: map[string]*ebpf.MapSpec{
			"counter": {Name: "counter", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1},
			"unused":  {Name: "unused", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1},
		},
		Programs: map[string]*ebpf.ProgramSpec{"all": {Instructions: slices.Concat(
			function("all", asm.Call.Label("next"), asm.Call.Label("other")),
			function("next", asm.Call.Label("address"), asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord), asm.Add.Imm(asm.R1, 1),
				asm.StoreMem(asm.R0, 0, asm.R1, asm.DWord), asm.Mov.Reg(asm.R0, asm.R1)),
			function("other", asm.LoadMapValue(asm.R0, 0, 0).WithReference("unused")),
			function("address", asm.LoadMapValue(asm.R0, 0, 0).WithReference("counter")),
		)}},
	})
	return l
}

func program(instructions ...asm.Instruction) *ebpf.ProgramSpec {
	return &ebpf.ProgramSpec{Name: "test", Type: ebpf.RawTracepoint, License: "GPL", Instructions: append(instructions, asm.Return())}
}

func TestOnlyWhatIsReachedIsLinked(t *testing.T) {
	l := withLibrary(t)
	linked, err := l.Link(program(asm.Call.Label("next"), asm.Call.Label("next")).Instructions)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, ins := range linked {
		if ins.Symbol() != "" {
			names = append(names, ins.Symbol())
		}
	}
	if !slices.Equal(names, []string{"next", "address"}) {
		t.Errorf("linked %v", names)
	}
	if _, err := l.Link(program(asm.Call.Label("absent")).Instructions); err == nil || !strings.Contains(err.Error(), "absent") {
		t.Errorf("a missing function gave %v", err)
	}
}

func TestLaterProgramsShareMaps(t *testing.T) {
	need.Root(t)
	l := withLibrary(t)
	for want := uint32(1); want <= 2; want++ {
		loaded, err := l.Load(program(asm.Call.Label("next")))
		if err != nil {
			t.Fatal(err)
		}
		got, err := loaded.Run(&ebpf.RunOptions{})
		loaded.Close()
		if err != nil || got != want {
			t.Errorf("program %d returned %d, %v", want, got, err)
		}
	}
	if l.Existing("unused") != nil {
		t.Error("a map that nothing uses was created")
	}
}

func TestRefusalNamesTheSource(t *testing.T) {
	need.Root(t)
	_, err := withLibrary(t).Load(program(
		asm.LoadImm(asm.R6, 1<<40, asm.DWord).WithSource(asm.Comment("first")),
		asm.Call.Label("next"),
		asm.Mov.Imm(asm.R0, 0).WithSource(asm.Comment("faulty")),
		asm.LoadMem(asm.R0, asm.R6, 0, asm.DWord),
		asm.Mov.Imm(asm.R0, 0).WithSource(asm.Comment("last")),
	))
	var refusal *Refusal
	if !errors.As(err, &refusal) || refusal.Source != asm.Comment("faulty") {
		t.Errorf("got %#v: %v", refusal, err)
	}
}
