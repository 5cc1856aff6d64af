package php

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/tests/need"
	"sonde/usym/elffile"
)

func output(t *testing.T, command ...string) string {
	t.Helper()
	text, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, text)
	}
	return strings.TrimSpace(string(text))
}

func TestAgreesWithTheHeaders(t *testing.T) {
	for _, program := range []string{"php", "php-config", "gcc"} {
		need.Program(t, program)
	}
	printer := filepath.Join(t.TempDir(), "layout")
	output(t, append([]string{"gcc", "-D_GNU_SOURCE", "-o", printer, "testdata/layout.c"}, strings.Fields(output(t, "php-config", "--includes"))...)...)
	var want struct {
		Layout
		API string
	}
	if err := json.Unmarshal([]byte(output(t, printer)), &want); err != nil {
		t.Fatal(err)
	}
	if got, _ := layoutOf(want.API); got != want.Layout {
		t.Errorf("got %+v\nwant %+v", got, want)
	}

	file, err := elffile.Open(output(t, "php", "-r", "echo PHP_BINARY;"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	build, err := reader{}.Recognise(file)
	if build == nil || !build.Compiles || build.Offsets.(stepBuild).File != want.File {
		t.Fatalf("got %+v, %v", build, err)
	}
	if jit := build.Offsets.(stepBuild).Jit; jit.Opcache.Start == 0 {
		t.Errorf("opcache is not described: %+v", jit)
	}
	if cold := findFunction(file, "execute_ex.cold"); len(cold.code) > 0 && build.Interpreter[len(build.Interpreter)-1] != cold.extent() {
		t.Errorf("the loop is %x, and its cold part %x", build.Interpreter, cold.extent())
	}

	image, err := os.ReadFile(file.Path)
	if err != nil {
		t.Fatal(err)
	}
	later, err := elffile.FromBytes("php", bytes.ReplaceAll(image, []byte("API"+want.API), []byte("API20990101")))
	if err != nil {
		t.Fatal(err)
	}
	if build, err := (reader{}).Recognise(later); build != nil || err == nil {
		t.Errorf("a later release gives %+v, %v", build, err)
	}
}

func TestAnyBytesHaveAName(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := range 2000 {
		code := new(runtimes.Code)
		for i := range code.Parts {
			code.Parts[i] = make([]byte, size>>(2*i)%40)
			_, _ = random.Read(code.Parts[i])
		}
		got := reader{runtimes.Codes{1: code}}.Name(nil, walker.Frame{File: 1}, 0, true)
		if len(got) != 1 || got[0].Name == "" || !utf8.ValidString(got[0].Name+got[0].File) {
			t.Fatalf("%x gives %+v", code.Parts, got)
		}
		if _, known := layoutOf(findAPI(append([]byte("API20"), code.Parts[0]...))); known {
			t.Fatalf("%x names a release", code.Parts[0])
		}
	}
}
