package perl

import (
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
	return string(text)
}

func TestAgreesWithTheHeaders(t *testing.T) {
	need.Program(t, "perl")
	need.Program(t, "gcc")
	folder := t.TempDir()
	printer := filepath.Join(folder, "layout")
	// A build that was made with an old glibc asks for this.
	if err := os.WriteFile(filepath.Join(folder, "xlocale.h"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	headers := output(t, "perl", "-MConfig", "-e", `print "$Config{archlibexp}/CORE"`)
	output(t, "gcc", "-O1", "-D_GNU_SOURCE", "-I"+headers, "-I"+folder, "-o", printer, "testdata/layout.c")

	mapped := output(t, "perl", "-e", `open my $maps, "/proc/self/maps"; print +(map(m{ (/.*/libperl\.so.*)}, <$maps>), $^X)[0]`)
	file, err := elffile.Open(strings.TrimSpace(mapped))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	build, err := reader{}.Recognise(file)
	if build == nil {
		t.Fatalf("%s is not recognised: %v", file.Path, err)
	}
	got := build.Offsets.(stepBuild)
	want := got
	want.HidesDocatch = false
	if err := json.Unmarshal([]byte(output(t, printer)), &want); err != nil || got != want {
		t.Errorf("got %+v\nwant %+v, %v", got, want, err)
	}

	variables, _ := file.Exported("PL_version")
	version, _ := file.Offset(variables["PL_version"])
	image, err := os.ReadFile(file.Path)
	if err != nil {
		t.Fatal(err)
	}
	image[version] = newest + 2
	later, err := elffile.FromBytes("perl", image)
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
	}
}
