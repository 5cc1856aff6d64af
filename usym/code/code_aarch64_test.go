package code_test

import (
	"slices"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/arch/arm64"
	"sonde/usym/cfi"
	"sonde/usym/code"
	"sonde/usym/elffile"
)

const crossC, crossCxx = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"

func crossBuild(t *testing.T, compiler, arguments string) *elffile.File {
	t.Helper()
	return fixture.Open(t, fixture.Build(t, compiler+" -O2 "+arguments+" -o prog", compiler), "prog")
}

func TestARM64Stubs(t *testing.T) {
	for flags, size := range map[string]int{
		"-pie": 16, "-fPIC -shared": 16, "-fno-pie -no-pie -Wl,-z,force-bti": 24, "-Wl,-z,pac-plt": 24,
	} {
		f := crossBuild(t, crossC, flags+" $SRC/ifunc.c")
		got := code.Implementations(f, fixture.Symbol(t, f, "sum"))
		if len(got) != 2 || !slices.Contains(got, fixture.Symbol(t, f, "by_table").Address) || !slices.Contains(got, fixture.Symbol(t, f, "by_loop").Address) {
			t.Errorf("%s: the implementations are %#x", flags, got)
		}
		stubs, getppid := code.NewStubs(f), 0
		for at := f.Section(".plt").Addr; at < f.Section(".text").Addr; at++ {
			if stub, _ := stubs.Find(at); stub.Target.Name == "getppid" {
				getppid++
			}
		}
		if getppid != size {
			t.Errorf("%s: the stub of getppid has %d bytes", flags, getppid)
		}
		if calls := code.NewDecoder(cfi.New(f, nil, nil)).CallsOf(0, "getppid"); len(calls) != 1 {
			t.Errorf("%s: the calls of getppid return to %#x", flags, calls)
		}
	}
}

func TestARM64Exits(t *testing.T) {
	for _, flags := range []string{"-fno-pie -no-pie", "-fPIC -shared", "-fPIC -fno-plt", "-mbranch-protection=standard"} {
		f := crossBuild(t, crossCxx, flags+" $SRC/exits.cc")
		for name, want := range map[string]string{
			"plain": "1", "tail": "0 helper", "imported": "0 puts", "through": "0 ?", "choose": "0 a b c d e", "split": "2", "cold_case": "2",
			"maybe": "1 near if 0x1c near if r10x21 near if r20xd0", "literal": "1", "either": "0 ?", "detour": "1",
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
}

func TestARM64TailCallAfterEpilogueWithoutRules(t *testing.T) {
	folder := fixture.Build(t, `echo 'int (*next)(int); int other(void); int through(int n) { return next(n + other()); }' |
		clang-14 --target=aarch64-linux-gnu -O2 -fPIC -xc -c - -o through.o; `+crossC+` -shared through.o -o program`, "clang-14", crossC)
	f := fixture.Open(t, folder, "program")
	if got := exitsOf(f, fixture.Symbol(t, f, "through")); got != "0 ?" {
		t.Errorf("got %s", got)
	}
}

func TestARM64Veneers(t *testing.T) {
	for _, address := range []string{"0x20000000", "0x200000000"} { // The second is too far for adrp.
		f := crossBuild(t, crossC, "-fno-asynchronous-unwind-tables -fno-unwind-tables -Wl,--section-start=.far="+address+" $SRC/far.c")
		if got := exitsOf(f, fixture.Symbol(t, f, "tail")); got != "0 distant" {
			t.Errorf("%s: got %s", address, got)
		}
	}
}

func TestARM64AuthenticatingReturn(t *testing.T) {
	for flags, want := range map[string]bool{"-march=armv8-a": false, "-march=armv8.3-a": true} {
		f := crossBuild(t, crossCxx, flags+" -mbranch-protection=pac-ret $SRC/exits.cc")
		if body, err := code.NewDecoder(cfi.New(f, nil, nil)).Body(fixture.Symbol(t, f, "plain")); err != nil || body.Unprobeable != want {
			t.Errorf("%s: unprobeable: %v, error: %v", flags, body.Unprobeable, err)
		}
	}
}

func TestARM64BearsUretprobe(t *testing.T) {
	check := func(f *elffile.File, flags string, want bool, names string) {
		decoder := code.NewDecoder(cfi.New(f, nil, nil))
		for name := range strings.FieldsSeq(names) {
			if got := decoder.BearsUretprobe(fixture.Symbol(t, f, name)); got != want {
				t.Errorf("%s: %s: got %v", flags, name, got)
			}
		}
	}
	libc := fixture.Open(t, fixture.Build(t, "cp $("+crossC+" -print-file-name=libc.so.6) libc", crossC), "libc")
	check(libc, "libc", true, "malloc calloc")
	check(libc, "libc", false, "read qsort getppid sem_post sem_wait pthread_kill pthread_join pthread_once pthread_cond_wait fwrite dlopen swapcontext vfork")
	for _, flags := range []string{"-moutline-atomics", "-mno-outline-atomics", "-march=armv8.3-a -mbranch-protection=standard"} {
		program := crossBuild(t, crossC, "-O1 "+flags+" $SRC/locks.c")
		check(program, flags, true, "plain")
		check(program, flags, false, "lockless calls_back imports recurses reads_own has_reader switches")
	}
}

func TestARM64Go(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "GOARCH=arm64 CGO_ENABLED=0 go build -ldflags=-s -o prog $SRC/frames.go", "go"), "prog")
	g := code.OpenGo(f)
	for name, checksStack := range map[string]bool{"main.leaf": false, "main.small": true, "main.large": true} {
		function := g.Functions(name)[0]
		entry := g.Entry(function.Address)
		text, _ := f.ReadAddress(entry-arm64.InstructionSize, 2*arm64.InstructionSize)
		const lowerOrSame = 9
		last := arm64.At(text, 0).Branch(0)
		if !g.Holds(entry) || (entry > function.Address) != checksStack || (last.Kind == arm64.OnFlags && last.Test == lowerOrSame) != checksStack {
			t.Errorf("%s at %#x: the entry is %#x", name, function.Address, entry)
		}
		// A large frame's size takes an instruction of its own.
		if last := g.PastRestart(entry); last != entry+map[bool]uint64{true: arm64.InstructionSize}[name == "main.large"] {
			t.Errorf("%s: what starts at %#x ends at %#x", name, entry, last)
		}
		if got := exitsOf(f, function); got != map[bool]string{false: "1", true: "1 ?"}[checksStack] {
			t.Errorf("%s: its exits are %s", name, got)
		}
	}
}

func TestARM64GoConventions(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, "GOARCH=arm64 CGO_ENABLED=1 CC="+crossC+" go build -gcflags=-l -ldflags=-s -o prog $SRC/cgo.go", "go", crossC), "prog")
	g := code.OpenGo(f)
	for name, onStack := range map[string]bool{
		"main._Cfunc_GoString": false, "runtime.memmove": false, "runtime.mcall": false, "runtime.newproc": false, "runtime.write": false,
		"main._Cfunc_twice": true, "runtime.futex": true, "runtime.write1": true, "runtime.nanotime1": true, "runtime.asmcgocall": true,
	} {
		found := slices.DeleteFunc(g.Functions(name), func(s elffile.Symbol) bool { return s.Name != name })
		if len(found) != 1 || (g.Convention(found[0].Address) == code.OnStack) != onStack {
			t.Errorf("%s: found %v, which should be one function; on the stack: %v", name, found, onStack)
		}
	}
}

func TestARM64ExclusiveSequences(t *testing.T) {
	f := crossBuild(t, crossC, "-nostdlib $SRC/exclusive_aarch64.s")
	for _, label := range strings.Fields("outside_1 outside_2 inside_1 inside_2") {
		if _, err := code.Breakpoint(cfi.New(f, nil, nil), fixture.Symbol(t, f, label).Address); (err != nil) != strings.HasPrefix(label, "inside") {
			t.Errorf("%s: %v", label, err)
		}
	}
}
