package elffile_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sonde/tests/fixture"
	"sonde/usym/elffile"
)

const buildLibrary = `echo 'V1 { global: answer; }; V2 { global: answer; } V1;' >versions
gcc -shared -fPIC -Wl,--build-id=0x0123456789ab,--version-script=versions $SRC/versions.c -o libanswer.so; `

func TestVersionedSymbols(t *testing.T) {
	// The last file has no section table: e_shoff, e_shnum and e_shstrndx are zero.
	folder := fixture.Build(t, buildLibrary+`strip libanswer.so -o stripped; cp stripped bare
		for at in 40 41 42 60 61 62 63; do dd if=/dev/zero of=bare bs=1 count=1 seek=$at conv=notrunc; done`, "gcc", "strip")
	full := fixture.Open(t, folder, "libanswer.so")
	want := []uint64{fixture.Symbol(t, full, "new_answer").Address, fixture.Symbol(t, full, "old_answer").Address}
	for _, name := range []string{"libanswer.so", "stripped", "bare"} {
		f := fixture.Open(t, folder, name)
		symbols, err := f.Lookup("answer")
		var got []uint64
		for _, s := range symbols {
			got = append(got, s.Address)
		}
		if !slices.Equal(got, want) || err != nil || f.BuildID() != "0123456789ab" {
			t.Errorf("%s: got %#x, want %#x; build id %s; error %v", name, got, want, f.BuildID(), err)
		}
	}
}

// A large table is searched piece by piece, and one name lies across two pieces.
func TestPrefixSearchAgreesWithTheWholeTable(t *testing.T) {
	f := fixture.Open(t, fixture.Build(t, `seq 9000 | sed 's/.*/.globl name_&_of_a_function_that_is_quite_long; name_&_of_a_function_that_is_quite_long: ret/' >many.s
		gcc -shared -nostdlib many.s -o many.so`, "gcc"), "many.so")
	all, err := f.Symbols("")
	if len(all) < 9000 {
		t.Fatalf("%d symbols, error %v", len(all), err)
	}
	prefixes := []string{"name_1", "name_12", "name_77_", "of_a", "name", "absent"}
	names, _ := f.Section(".strtab").Data()
	const piece = 128 << 10
	across := names[bytes.LastIndexByte(names[:piece], 0)+1:]
	prefixes = append(prefixes, string(across[:bytes.IndexByte(across, 0)]))
	for _, prefix := range prefixes {
		want := slices.DeleteFunc(slices.Clone(all), func(s elffile.Symbol) bool { return !strings.HasPrefix(s.Name, prefix) })
		if got, err := f.Symbols(prefix); !slices.Equal(got, want) {
			t.Errorf("%s: got %d symbols, want %d (error: %v)", prefix, len(got), len(want), err)
		}
	}
}

func TestDependencies(t *testing.T) {
	folder := fixture.Build(t, buildLibrary+`echo 'int answer(void); int main() { return answer(); }' | gcc -xc - -L. -lanswer '-Wl,-rpath,$ORIGIN' -o prog`, "gcc")
	var own *elffile.View
	var names []string
	for _, f := range own.OpenDependencies(fixture.Open(t, folder, "prog")) {
		names = append(names, filepath.Base(f.Path))
		f.Close()
	}
	if want := []string{"ld-linux-x86-64.so.2", "libanswer.so", "libc.so.6"}; !slices.Equal(names, want) {
		t.Errorf("got %v", names)
	}
	for _, name := range []string{"c", "libc", "libc.so", "libc.so.6"} {
		f, err := own.OpenLibrary(name)
		if err != nil || filepath.Base(f.Path) != "libc.so.6" {
			t.Fatalf("%s: got %v, %v", name, f, err)
		}
		f.Close()
	}
	if _, err := own.OpenLibrary("libabsent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestIsLibrary(t *testing.T) {
	for file, want := range map[string]bool{"/l/libc.so.6": true, "/l/libc-2.31.so": true, "/l/libc.so": true, "/l/libcap.so.2": false, "/l/libc-client.so": false} {
		if elffile.IsLibrary(file, "libc") != want {
			t.Errorf("%s: want %v", file, want)
		}
	}
}

func TestFileThatShrinks(t *testing.T) {
	folder := fixture.Build(t, buildLibrary, "gcc")
	f := fixture.Open(t, folder, "libanswer.so")
	if err := os.Truncate(f.Path, 100); err != nil {
		t.Fatal(err)
	}
	if _, err := f.Lookup("answer"); err == nil || !strings.Contains(err.Error(), f.Path) {
		t.Errorf("got %v", err)
	}
}

func TestDemangle(t *testing.T) {
	for mangled, want := range map[string]string{
		"main":                                  "main",
		"_Z":                                    "_Z",
		"_ZNK3art3BoxIiE4areaEl":                "art::Box<int>::area(long) const",
		"_Z1fi.cold":                            "f(int) [clone .cold]",
		"_Znwm@plt":                             "operator new(unsigned long)@plt",
		"_ZN4prog4deep3hit17h0123456789abcdefE": "prog::deep::hit",
		"_ZN4prog4deep3hit17h0123456789abcdefE.llvm.123": "prog::deep::hit",
		"_RNvNtCs1234_4prog4deep3hit":                    "prog::deep::hit",
	} {
		if got := elffile.Demangle(mangled); got != want {
			t.Errorf("%s: got %s, want %s", mangled, got, want)
		}
	}
	if got := elffile.DemangleBare("_ZNK3art3BoxIiE4areaEl"); got != "art::Box<int>::area" {
		t.Errorf("got %s", got)
	}
}

func FuzzDemangle(f *testing.F) {
	f.Add("_Z1fISt4pairIiiES0_IS1_S1_ES0_IS2_S2_EEvT1_")
	f.Add("_RINvNtC3std3mem8align_ofTjdB2_EE")
	f.Fuzz(func(t *testing.T, name string) {
		if got := elffile.Demangle(name); len(got) > len(name)+1<<15 {
			t.Errorf("%d bytes", len(got))
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(fixture.Bytes(f, fixture.Build(f, buildLibrary+"objcopy --add-gnu-debuglink=versions libanswer.so", "gcc", "objcopy"), "libanswer.so"))
	f.Fuzz(func(t *testing.T, image []byte) {
		file, err := elffile.FromBytes("fuzz", image)
		if err != nil {
			return
		}
		file.BuildID()
		file.Interpreter()
		file.Needed()
		file.RunPath()
		file.SharedDebugLink()
		symbols, _ := file.Lookup("answer")
		for _, s := range symbols {
			if code, _ := file.ReadAddress(s.Address, s.Size); s.Name != "answer" || len(code) > len(image) {
				t.Errorf("got %+v and %d bytes", s, len(code))
			}
		}
	})
}
