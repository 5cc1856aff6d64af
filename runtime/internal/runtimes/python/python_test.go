package python

import (
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"testing"

	"sonde/tests/need"
	"sonde/usym/elffile"
)

// A description is what testdata/describe.py prints.
type description struct {
	Program, Headers string
	Codes            []struct {
		Code
		Want []int
	}
}

func decodeOutput(t *testing.T, into any, command ...string) {
	t.Helper()
	output, err := exec.Command(command[0], command[1:]...).Output()
	if err == nil {
		err = json.Unmarshal(output, into)
	}
	if err != nil {
		t.Fatalf("%v: %v", command, err)
	}
}

// tests/pythons installs all but the first.
func TestAgreesWithEachBuild(t *testing.T) {
	for _, program := range []string{"/usr/bin/python3", "cpython3.10", "cpython3.12", "cpython3.13", "cpython3.14"} {
		t.Run(filepath.Base(program), func(t *testing.T) {
			t.Parallel()
			need.Program(t, program)
			var build description
			decodeOutput(t, &build, program, "testdata/describe.py")
			checkLayout(t, build)
			if len(build.Codes) < 200 {
				t.Errorf("only %d code objects", len(build.Codes))
			}
			for _, code := range build.Codes {
				for instruction, want := range code.Want {
					if got := code.Line(instruction); got != want {
						t.Fatalf("instruction %d of %s is on line %d, want %d", instruction, code.Name, got, want)
					}
				}
			}
		})
	}
}

func checkLayout(t *testing.T, build description) {
	need.Program(t, "gcc")
	printer := filepath.Join(t.TempDir(), "layout")
	if output, err := exec.Command("gcc", "-I"+build.Headers, "-o", printer, "testdata/layout.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var want Layout
	decodeOutput(t, &want, printer)
	file, err := elffile.Open(build.Program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if got, err := Inspect(file); got == nil || got.Layout != want {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestAnyBytesAreATable(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := range 2000 {
		code := Code{Minor: uint8(10 + size%2), Lines: make([]byte, size/20)}
		_, _ = random.Read(code.Lines)
		// No entry covers more than 128 instructions.
		if line := code.Line(128 * len(code.Lines)); line != 0 {
			t.Errorf("%x has line %d past its end", code.Lines, line)
		}
	}
}

func TestText(t *testing.T) {
	for width, want := range map[int]string{0: "", 1: "é\x00\x01\x00", 2: "é\x01", 4: "\U000100e9"} {
		if got := Text([]byte{0xe9, 0, 1, 0}, width); got != want {
			t.Errorf("width %d: got %q, want %q", width, got, want)
		}
	}
}
