package code_test

import (
	"cmp"
	"debug/elf"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/elffile"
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

// exitsOf counts a function's returns, and lists where its tail calls lead.
func exitsOf(f *elffile.File, function elffile.Symbol) string {
	body, err := code.NewDecoder(cfi.New(f, nil, nil)).Body(function)
	if err != nil {
		return err.Error()
	}
	symbols, _ := f.Symbols("")
	returns, callees := 0, ""
	for _, exit := range body.Exits {
		name := cmp.Or(exit.Callee.Name, "?")
		if i := slices.IndexFunc(symbols, func(s elffile.Symbol) bool { return s.Address == exit.Callee.Address }); i >= 0 {
			name = symbols[i].Name
		}
		switch {
		case !exit.TailCall:
			returns++
		case exit.Condition.Code != 0:
			callees += fmt.Sprintf(" %s if %s%#x", name, exit.Condition.Register, exit.Condition.Code)
		default:
			callees += " " + name
		}
	}
	return fmt.Sprint(returns, callees)
}

func TestExits(t *testing.T) {
	var f *elffile.File
	for _, flags := range []string{"-fno-pie -no-pie", "-fPIC -shared", "-fno-plt", "-fcf-protection -Wl,-z,ibtplt"} {
		f = fixture.Open(t, fixture.Build(t, "g++ -O2 "+flags+" $SRC/exits.cc -o prog", "g++"), "prog")
		for name, want := range map[string]string{
			"plain": "1", "tail": "0 helper", "imported": "0 puts", "through": "0 ?", "choose": "0 a b c d e",
			"split": "2", "maybe": "1 near if 0x7f", "cold_case": "2",
		} {
			got := strings.Fields(exitsOf(f, fixture.Symbol(t, f, name)))
			if name == "choose" {
				slices.Sort(got)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%s: %s: got %s, want %s", flags, name, got, want)
			}
		}
	}
	if code.OpenGo(f).Holds(f.Entry) {
		t.Error("C++ is taken for Go")
	}
}

func TestUnknownProcessorIsNotDecoded(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "g++ -O2 $SRC/exits.cc -o prog", "g++"), "prog")
	f.Machine = elf.EM_SPARCV9
	plain := fixture.Symbol(t, f, "plain")
	if got := exitsOf(f, plain); !strings.Contains(got, "is unknown") {
		t.Errorf("its exits are %s", got)
	}
	if _, err := code.Breakpoint(cfi.New(f, nil, nil), plain.Address); err == nil {
		t.Error("it may have a breakpoint")
	}
}

func TestBearsUretprobe(t *testing.T) {
	check := func(f *elffile.File, want bool, names string) {
		decoder := code.NewDecoder(cfi.New(f, nil, nil))
		for name := range strings.FieldsSeq(names) {
			if got := decoder.BearsUretprobe(fixture.Symbol(t, f, name)); got != want {
				t.Errorf("%s: got %v", name, got)
			}
		}
	}
	folder := fixture.Build(t, "gcc -O1 -fno-omit-frame-pointer -Wno-frame-address $SRC/locks.c -o prog && cp $(gcc -print-file-name=libc.so.6) libc", "gcc")
	libc, program := fixture.Open(t, folder, "libc"), fixture.Open(t, folder, "prog")
	check(libc, true, "malloc calloc realloc")
	check(libc, false, "read qsort getppid sem_post sem_wait pthread_kill pthread_join pthread_once pthread_cond_wait fwrite dlopen swapcontext vfork")
	check(program, true, "plain")
	check(program, false, "lockless calls_back imports recurses reads_own has_reader switches")
}

func TestGo(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "go build -ldflags=-s -o prog $SRC/frames.go", "go"), "prog")
	g := code.OpenGo(f)
	for name, checksStack := range map[string]bool{"main.leaf": false, "main.small": true, "main.large": true} {
		function := g.Functions(name)[0]
		entry := g.Entry(function.Address)
		first, _ := f.ReadAddress(entry, 1)
		const pushRBP = 0x55
		if !g.Holds(entry) || (entry > function.Address) != checksStack || (first[0] == pushRBP) != checksStack {
			t.Errorf("%s at %#x: the entry is %#x, at the byte %#x", name, function.Address, entry, first)
		}
		// The jump is the one that starts the function over.
		if got := exitsOf(f, function); got != map[bool]string{false: "1", true: "1 ?"}[checksStack] {
			t.Errorf("%s: its exits are %s", name, got)
		}
	}
}

func TestGoConventions(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "go build -ldflags=-s -o prog $SRC/frames.go", "go"), "prog")
	g := code.OpenGo(f)
	for name, onStack := range map[string]bool{
		"main.small": false, "runtime.memmove": false, "runtime.mcall": false, "runtime.newproc": false, "runtime.write": false,
		"runtime.futex": true, "runtime.write1": true, "runtime.nanotime1": true, "runtime.asmcgocall": true,
	} {
		// Some have an adapter of the same name, through which a call would count twice.
		found := slices.DeleteFunc(g.Functions(name), func(s elffile.Symbol) bool { return s.Name != name })
		if len(found) != 1 || (g.Convention(found[0].Address) == code.OnStack) != onStack {
			t.Errorf("%s: found %v, which should be one function; on the stack: %v", name, found, onStack)
		}
	}
}
