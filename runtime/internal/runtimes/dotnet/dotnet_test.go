package dotnet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"sonde/bpf/walker"
	"sonde/runtime/internal/runtimes"
	"sonde/tests/fixture"
	"sonde/tests/need"
	"sonde/usym/elffile"
)

// frameworkFiles returns those that match among the libraries of the dotnet in PATH.
func frameworkFiles(t *testing.T, pattern string) []string {
	program, _ := filepath.EvalSymlinks(need.Program(t, "dotnet"))
	paths, _ := filepath.Glob(filepath.Dir(program) + "/shared/Microsoft.NETCore.App/*/" + pattern)
	if len(paths) == 0 {
		t.Fatalf("%s has no %s", program, pattern)
	}
	return paths
}

func imageOf(data []byte) *image { return openImage(source{bytes.NewReader(data)}, false) }

// compile returns the folder that has Names.dll.
func compile(t *testing.T, options string) string {
	need.Program(t, "dotnet")
	here, _ := os.Getwd()
	folder := t.TempDir()
	fixture.Run(t, folder, here+"/../../../../tests/workloads/csc "+here+"/testdata/Names.cs "+options)
	return folder
}

func TestOnlyKnownBuildsAreRecognised(t *testing.T) {
	library := fixture.Bytes(t, frameworkFiles(t, "libcoreclr.so")[0])
	problems := map[[2]string]string{
		{"", ""}:                          "",
		{"@(#)Version ", "@(#)Version 7"}: "it is .NET 7",
		{"@(#)Version ", "@(#)Version x"}: "it does not say which release",
	}
	if bytes.Contains(library, []byte(descriptorSymbol)) {
		problems[[2]string{`"HeaderMap"`, `"Header"   `}] = "its contract descriptor lacks CodeHeapListNode.HeaderMap"
		problems[[2]string{`"ExecutionManager":`, `"ExecutionManager":3`}] = "its contract ExecutionManager is not"
		problems[[2]string{`"baseline"`, `baseline`}] = "its contract descriptor cannot be read"
	}
	for change, want := range problems {
		data := bytes.Clone(library)
		for at := data; change[0] != "" && bytes.Contains(at, []byte(change[0])); {
			at = at[bytes.Index(at, []byte(change[0])):]
			at = at[copy(at, change[1]):]
		}
		file, err := elffile.FromBytes("libcoreclr.so", data)
		if err != nil {
			t.Fatal(err)
		}
		build, err := new(reader).Recognise(file)
		if (build != nil) != (want == "") || want != "" && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("with %q: got %v and %v, want %q", change[1], build, err, want)
		}
	}
	if build, err := new(reader).Recognise(fixture.Open(t, frameworkFiles(t, "libclrjit.so")[0])); build != nil || err != nil {
		t.Errorf("the compiler's library gave %v and %v", build, err)
	}
}

func TestEveryMethodOfTheFrameworkHasItsName(t *testing.T) {
	paths := frameworkFiles(t, "System.*.dll")
	want := strings.Split(fixture.Run(t, compile(t, ""), "dotnet Names.dll "+strings.Join(paths, " ")), "\n")
	named := 0
	for _, path := range paths {
		a := readAssembly(imageOf(fixture.Bytes(t, path)).metadata())
		for row := uint64(1); a != nil && row <= a.methods.rows && named < len(want); row, named = row+1, named+1 {
			if got := a.name(row); got != want[named] {
				t.Fatalf("%s, row %d: got %q, want %q", path, row, got, want[named])
			}
		}
	}
	if rest := strings.Join(want[named:], ""); rest != "" || named < 50000 {
		t.Errorf("named %d of %d", named, len(want))
	}
}

func TestDamagedFilesCauseNoPanic(t *testing.T) {
	folder, random := compile(t, ""), rand.New(rand.NewPCG(1, 2))
	damaged := func(name string) []byte {
		data := fixture.Bytes(t, folder, name)
		for range random.IntN(30) {
			data[random.IntN(min(len(data), 2500))] = byte(random.Uint32()) | byte(random.IntN(2)*0xff)
		}
		return data
	}
	names, lines := 0, 0
	for range 2000 {
		m := imageOf(damaged("Names.dll"))
		findPDB(m, nil, "")
		if a := readAssembly(m.metadata()); a != nil && a.name(1) == "Program.<Main>$" {
			names++
		}
		debug := openMetadata(source{bytes.NewReader(damaged("Names.pdb"))}, 0)
		p := pdb{debug.table(documentTable), debug.table(methodDebugInfoTable), debug.stream("#Blob")}
		if p.sourceAt(1, random.Uint32N(200)).Line > 0 {
			lines++
		}
	}
	if names == 0 || lines == 0 {
		t.Errorf("only %d had names, and %d lines", names, lines)
	}
}

func TestPDBOfAnotherBuildIsNotUsed(t *testing.T) {
	folder, other := compile(t, ""), compile(t, "-optimize-")
	m := imageOf(fixture.Bytes(t, folder, "Names.dll"))
	if findPDB(m, nil, folder+"/Names.dll") == nil || findPDB(m, nil, other+"/Names.dll") != nil {
		t.Error("the assembly's own is not the only one that is used")
	}
}

func TestAssemblyIsChargedOnce(t *testing.T) {
	const method, module = 2, 3
	path, charged := frameworkFiles(t, "System.Private.CoreLib.dll")[0], 0
	r := reader{codes: runtimes.Codes{method: {}, module: {}}, charge: func(bytes int) { charged += bytes }}
	r.codes[method].Parts[stepCodePartPART_METHOD], _ = binary.Append(nil, binary.NativeEndian, stepMethodRow{Module: module, Row: 1})
	r.codes[module].Parts[stepCodePartPART_PATH], _ = binary.Append(nil, binary.NativeEndian, utf16.Encode([]rune(path)))
	file := fixture.Bytes(t, path)
	r.codes[module].Parts[stepCodePartPART_HEADER] = file[:256]
	for _, withLines := range []bool{false, false, true} {
		r.Name(nil, walker.Frame{File: method}, os.Getpid(), withLines)
	}
	if want := readAssembly(imageOf(file).metadata()).size(); charged != want || charged < 500<<10 {
		t.Errorf("charged %d bytes of %d", charged, want)
	}
}

func TestTypeThatEnclosesItselfHasNoName(t *testing.T) {
	row := func(cells ...byte) table { return table{cells, slices.Repeat([]uint64{1}, len(cells)), 1} }
	a := assembly{types: row(0, 1, 0, 0, 0, 1), methods: row(0, 0, 0, 3), texts: []byte("\x00T\x00m\x00")}
	if got := a.name(1); got != "T.m" {
		t.Fatalf("got %q", got)
	}
	if a.nesting = row(1, 1); a.name(1) != "" {
		t.Errorf("got %q", a.name(1))
	}
}

func TestAnyBytesNameAFrame(t *testing.T) {
	const codes = 3
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		r := reader{codes: runtimes.Codes{}, charge: func(int) {}}
		for identity := range uint64(codes) {
			code := new(runtimes.Code)
			for part := range code.Parts {
				for range random.IntN(2) * random.IntN(40) {
					code.Parts[part] = append(code.Parts[part], byte(random.Uint32()))
				}
			}
			// A method's module may be itself, or another method.
			copy(code.Parts[stepCodePartPART_METHOD], []byte{byte(random.IntN(codes)), 0, 0, 0, 0, 0, 0, 0})
			r.codes[identity] = code
		}
		for identity := range uint64(codes + 1) {
			if functions := r.Name(nil, walker.Frame{File: identity, Offset: random.Uint32N(300)}, 0, true); len(functions) != 1 || functions[0].Name == "" {
				t.Fatalf("got %v", functions)
			}
		}
	}
}
